// Finds as upright crops, the least certain first.

import { byId, element, tinted } from "./dom.js";
import * as edits from "./edits.js";
import { sides } from "./geometry.js";
import { showFind, things } from "./map.js";
import { coalesced, get, query } from "./server.js";
import { colourOf, on, store, update } from "./store.js";

let finds = [];
let cards = new Map();
let skipped = 0;
let edited = 0;

const keyOf = (find) => find && `${find.image} ${find.name} ${find.corners}`;
const isOnMap = (find) => things().some((each) => !each.kind && keyOf(each) === keyOf(find));
const positionOf = (find) => finds.findIndex((each) => keyOf(each) === keyOf(find));

export const loadGallery = coalesced(async () => {
  const revision = edited;
  if (!store.server.hasFinds) skipped = 0;
  const latest = store.server.hasFinds ? await get(`gallery?skip=${skipped}`) : [];
  if (store.unsaved || revision !== edited) return; // a later load will follow
  if (!latest.length && skipped) return void ((skipped = 0), loadGallery());
  const isFromMap = store.find && positionOf(store.find) < 0 && isOnMap(store.find);
  // Each answer changes the order. The finds up to the highlighted one keep their places, so that
  // it neither changes under the hand nor is carried down the list, past less certain ones.
  const position = positionOf(store.find);
  const fresh = new Map(latest.map((find) => [keyOf(find), find]));
  const stillOpen = (some) => some.flatMap((find) => fresh.get(keyOf(find)) ?? []);
  const passed = stillOpen(finds.slice(0, Math.max(position, 0)));
  finds = [...new Set([...stillOpen(finds.slice(0, position + 1)), ...latest])];
  if (!isFromMap) update({ find: finds[passed.length] ?? finds.at(-1) ?? null });
  render();
});

export function judge(kind) {
  const { find } = store;
  if (!find) return;
  const position = positionOf(find);
  finds = finds.filter((_, each) => each !== position);
  edits.add([{ image: find.image, kind, name: find.name, corners: find.corners }]);
  update({ find: finds[Math.max(position, 0)] ?? finds.at(-1) ?? null });
}

export function step(by) {
  const position = positionOf(store.find) + by;
  if (position < finds.length) return update({ find: finds[Math.max(position, 0)] });
  skipped += finds.length;
  update({ find: null });
  return loadGallery();
}

function card(find) {
  const [length, width] = sides(find.corners).sort((a, b) => b - a);
  const span = Math.max(store.album.crop.context * length, store.album.crop.leastSpan);
  const frame = element("i");
  Object.assign(frame.style, { width: `${(100 * width) / span}%`, height: `${(100 * length) / span}%` });
  const src = `images/${find.image}/crop?${query("corners", find.corners.flat())}`;
  // The crop of a large image may not be ready yet.
  const onerror = ({ target }) => setTimeout(() => target.isConnected && (target.src = src), 1500);
  return element(
    "li",
    { onclick: () => (update({ find }), showFind(find)) },
    element("figure", {}, element("img", { loading: "lazy", src, alt: "", onerror }), frame),
    element("p", {}, element("bdi", {}, find.name), element("small", {}, find.score.toFixed(2))),
  );
}

function render() {
  const listed = !store.find || positionOf(store.find) >= 0 ? finds : [store.find, ...finds];
  cards = new Map(listed.map((find) => [keyOf(find), cards.get(keyOf(find)) ?? card(find)]));
  for (const find of listed) {
    tinted(cards.get(keyOf(find)), colourOf(find.name)).ariaCurrent = keyOf(find) === keyOf(store.find);
  }
  byId("gallery").replaceChildren(...cards.values());
  byId("all-judged").textContent = store.server.hasFinds ? "No find is left to judge." : "Finds appear here once you detect.";
  byId("all-judged").hidden = listed.length > 0;
  for (const id of ["accept", "reject", "skip"]) byId(id).disabled = !store.find;
  cards.get(keyOf(store.find))?.scrollIntoView({ block: "nearest" });
}

on(["unsaved"], () => (edited += 1));
on(["find"], render);
