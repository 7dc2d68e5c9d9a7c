// The classes, the job, the counts and the hint.

import { byId, element, showProblem, tinted } from "./dom.js";
import { canRedo, canUndo } from "./edits.js";
import { coalesced, post } from "./server.js";
import { classNames, colourOf, on, store, update } from "./store.js";
import { chooseTool, renameSelected } from "./tools.js";

const ENOUGH = 5;
const BOX_HINTS = [
  "Click one corner of the object. Drag to pan, and scroll to zoom.",
  "Click the next corner, along its side.",
  "Click its far side.",
];
const REGION_HINTS = [
  "Click one corner of ground on which every object is boxed. The rest of it is then background.",
  "Click the opposite corner.",
];

const swatch = () => element("span", { className: "swatch" });
const about = (name) => store.server.classes.find((each) => each.name === name);
const total = (key) => store.server.classes.reduce((sum, each) => sum + each[key], 0);
const number = (count) => count.toLocaleString("en");

// In the box tool the selection is only the last box drawn, and a new class is for the next one.
export function chooseClass(name) {
  if (!name) return;
  if (store.tool === "select") renameSelected(name);
  update({ className: name });
}

export function submitName(input) {
  const name = input.value.trim().split(/\s+/).join(" ");
  if (!name) return;
  const isRenaming = store.tool === "select" && store.selected;
  chooseClass(name);
  if (!isRenaming) chooseTool("box");
  input.value = "";
  input.blur();
}

// Rebuilding a button under the pointer would swallow its click.
const drawn = new Map();
function redraw(id, about, children) {
  if (drawn.get(id) !== JSON.stringify(about)) byId(id).replaceChildren(...children());
  drawn.set(id, JSON.stringify(about));
}

function renderClasses() {
  const rows = classNames().map((name) => [name, about(name)?.boxed ?? 0, name === store.className]);
  redraw("classes", rows, () =>
    rows.map(([name, boxed, ariaPressed], position) => {
      const key = position < 9 ? [element("kbd", {}, position + 1)] : [];
      const parts = [swatch(), element("bdi", {}, name), element("small", {}, `${number(boxed)} boxed`)];
      const properties = { ariaPressed, title: name, onclick: () => chooseClass(name) };
      return tinted(element("li", {}, element("button", properties, ...parts, ...key)), colourOf(name));
    }),
  );
  const isRenaming = store.tool === "select" && store.selected?.kind === "labels";
  byId("name").placeholder = isRenaming ? "Rename this box" : "New class";
  byId("name-it").textContent = isRenaming ? "Rename" : "Add";
  const { unplaced } = store.server;
  byId("unplaced").hidden = !unplaced;
  byId("unplaced").textContent =
    `Not shown: ${number(unplaced)} of the labels file's shapes. In a GIS, check that each lies ` +
    "on one of these images, and that its column “image” names it.";
}

function slider({ name, least }, refresh) {
  const input = element("input", { type: "range", min: least, max: 1, step: "any", ariaLabel: name });
  const send = coalesced(async () => {
    await post("threshold", { name, value: input.valueAsNumber });
    await refresh();
  });
  input.onpointerup = () => input.blur();
  input.oninput = () => {
    input.ariaBusy = true;
    return send().finally(() => (input.ariaBusy = null));
  };
  const count = element("span", {}, swatch(), element("bdi", {}, name), element("output"));
  const threshold = element("span", {}, input, element("small", { title: "The least score" }));
  return tinted(element("label", {}, count, threshold), colourOf(name));
}

function renderCounts(refresh) {
  const { classes, hasFinds, searched } = store.server;
  const listed = classes.filter((each) => hasFinds && each.threshold !== null);
  const keys = listed.map(({ name, least }) => [name, least]);
  redraw("sliders", keys, () => listed.map((each) => slider(each, refresh)));
  listed.forEach(({ boxed, found, threshold }, position) => {
    const row = byId("sliders").children[position];
    const input = row.querySelector("input");
    if (document.activeElement !== input && !input.ariaBusy) input.value = threshold;
    row.querySelector("output").textContent = number(boxed + found);
    row.querySelector("small").textContent = threshold.toFixed(2);
  });
  const images = store.album.images.length;
  const part = images > 1 ? `${searched} of ${images} images` : "part of the image";
  byId("searched").textContent = !hasFinds
    ? "Counts appear here once you detect."
    : searched < images
      ? `Only ${part} searched so far, so these counts are low.`
      : "Your boxes, and the finds that reach the slider's score.";
}

function renderButtons() {
  const { job, hasModel, hasFinds, searched } = store.server;
  for (const tool of ["select", "box", "region"]) byId(tool).ariaPressed = store.tool === tool;
  const enabled = {
    box: store.className !== null,
    region: store.className !== null,
    undo: canUndo(),
    redo: canRedo(),
    learn: !job.verb && total("boxed") > 0,
    detect: !job.verb && hasModel,
    cancel: !job.is_cancelled,
    "export-model": hasModel,
    "export-layer": hasFinds || total("boxed") > 0,
  };
  for (const [id, is] of Object.entries(enabled)) byId(id).disabled = !is;
  byId("learn").classList.toggle("leading", !hasModel && total("boxed") >= ENOUGH);
  byId("detect").classList.toggle("leading", searched < store.album.images.length);
  byId("job").hidden = !job.verb;
  byId("job-title").textContent = job.is_cancelled ? "Stopping" : job.title;
  if (job.share) byId("progress").value = job.share;
  else byId("progress").removeAttribute("value");
  byId("saved").textContent = store.unsaved ? "Saving…" : "";
  byId("welcome").hidden = store.className !== null;
}

function hint() {
  const { tool, clicks, selected, server } = store;
  const copied = server.copied[store.image] ?? 1;
  if (copied < 1) return `Preparing the overview: ${Math.round(100 * copied)}%`;
  if (store.className === null) return "";
  if (tool === "region") return REGION_HINTS[clicks];
  if (tool === "box") return BOX_HINTS[clicks];
  if (selected?.outline) return "This region was drawn in a GIS. Reshape it there, or press Delete.";
  if (selected) return "Drag the box, a corner, or the handle that turns it. Delete removes it.";
  if (store.zoomed) return "Zoom in to see each box.";
  if (server.hasFinds) return "Accept or reject some finds, then learn again. Your own boxes are bold.";
  return server.job.verb ? "You can go on working meanwhile." : "Press B to draw a box.";
}

export function startPanel(refresh) {
  let problem = "";
  on(["server", "className", "tool", "selected", "unsaved", "clicks", "zoomed"], () => {
    renderClasses();
    renderCounts(refresh);
    renderButtons();
    byId("hint").textContent = hint();
    byId("hint").hidden = !hint();
    const said = store.server.job.problem || store.server.job.warnings.join(" ");
    if (said !== problem) showProblem((problem = said), !store.server.job.problem);
  });
}
