// Starts the page, joins its buttons to their actions, and follows the server.

import { byId, element, showProblem } from "./dom.js";
import * as edits from "./edits.js";
import { judge, loadGallery, step } from "./gallery.js";
import { startKeys } from "./keys.js";
import { loadBoxes, map, showImage, stepImage, viewWindow } from "./map.js";
import { startPanel, submitName } from "./panel.js";
import { coalesced, download, get, Gone, post } from "./server.js";
import { on, store, update } from "./store.js";
import { chooseTool } from "./tools.js";

const POLL_MS = 400;

let loaded = null; // the revision that the map and the gallery show
let awaited = null; // the model that this tab's Learn will replace

const refresh = coalesced(async () => {
  const server = await get("state");
  update({ server, className: store.className ?? server.classes.find((each) => each.name)?.name ?? null });
  if (awaited !== null && server.rounds > awaited && !server.job.verb) {
    awaited = null;
    await detect().catch((error) => showProblem(error.message)); // no poll would tell of it again
  }
  if (server.revision !== loaded && !store.unsaved) {
    loaded = server.revision;
    await loadBoxes();
    await loadGallery();
  }
});

async function learn(afresh) {
  await edits.saved();
  const { rounds } = store.server;
  await post("learn", { afresh });
  awaited = rounds;
  chooseTool("select");
}

async function detect() {
  await post("detect", { image: store.image, view: viewWindow() });
}

function exportLayer() {
  const { hasFinds, searched } = store.server;
  const isPart = hasFinds && searched < store.album.images.length;
  const ending = byId("format").value;
  return download(`layer.${ending}`, `${hasFinds ? "found" : "boxed"}${isPart ? "-so-far" : ""}.${ending}`);
}

function joinButtons() {
  const actions = {
    select: () => chooseTool("select"),
    box: () => chooseTool("box"),
    region: () => chooseTool("region"),
    undo: edits.undo,
    redo: edits.redo,
    help: () => byId("keys").showModal(),
    previous: () => stepImage(-1),
    next: () => stepImage(1),
    learn: () => learn(false).then(refresh),
    detect: () => detect().then(refresh),
    cancel: () => post("cancel").then(refresh),
    accept: () => judge("labels"),
    reject: () => judge("rejected"),
    skip: () => step(1),
    "export-layer": () => edits.saved().then(exportLayer),
    "export-model": () => download("model.zip", "model.zip"),
  };
  for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
  for (const form of [byId("naming"), byId("welcome")]) {
    form.onsubmit = (event) => {
      event.preventDefault();
      submitName(form.querySelector("input"));
    };
  }
  byId("problem").lastChild.onclick = () => showProblem("");
  byId("format").onchange = ({ target }) => target.blur();
  byId("image").onchange = ({ target }) => {
    target.blur();
    showImage(target.selectedIndex).finally(() => (target.selectedIndex = store.image));
  };
}

function showAlbum({ images, labels, isLocated }) {
  if (!isLocated) byId("format").querySelector("[value=geojson]").remove(); // it would have no shapes
  byId("image").append(...images.map((name) => element("option", {}, name)));
  byId("file").textContent = `Each edit is saved at once in ${labels}`;
  byId("previous").hidden = byId("next").hidden = byId("image").disabled = images.length === 1;
  const showName = () => {
    byId("image").selectedIndex = store.image;
    document.title = `${images[store.image]} · rarebird`;
  };
  on(["image"], showName);
  showName();
}

// The address holds the place, so that a reload comes back to it.
async function showFirstImage() {
  const [image, x, y, resolution] = location.hash.slice(1).split(",").map(Number);
  const isKept = store.album.images[image] && [x, y].every(Number.isFinite) && resolution > 0;
  map.on("moveend", () => {
    const place = [...map.getView().getCenter(), map.getView().getResolution()];
    history.replaceState(null, "", `#${store.image},${place.map((each) => +each.toFixed(3))}`);
  });
  await showImage(isKept ? image : 0, isKept && { center: [x, y], resolution });
}

// A fault is told once, so that it does not cover the news of an edit that was not saved.
let fault = "";
async function poll() {
  const latest = await refresh().then(() => "", (error) => error.message);
  if (latest !== fault && (latest || byId("problem").firstChild.textContent === fault)) showProblem(latest);
  fault = latest;
  setTimeout(poll, POLL_MS);
}

addEventListener("unhandledrejection", (event) => {
  showProblem(event.reason.message);
  if (event.reason instanceof Gone) event.preventDefault();
});
addEventListener("beforeunload", (event) => store.unsaved && event.preventDefault());

update({ album: await get("album") });
showAlbum(store.album);
joinButtons();
startPanel(refresh);
startKeys(learn);
await poll();
on(["unsaved"], () => {
  loaded = null;
  if (!store.unsaved) refresh().catch(() => {}); // the poll tells of it
});
if (!byId("welcome").hidden) byId("first-name").focus();
await showFirstImage();
