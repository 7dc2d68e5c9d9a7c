// The image, and the boxes that are in view. The map's y is the image's, negated.

import { byId } from "./dom.js";
import { own } from "./edits.js";
import { centre, distance, sides } from "./geometry.js";
import { coalesced, get, query } from "./server.js";
import { colourOf, on, store, update } from "./store.js";
import * as styles from "./styles.js";
import * as ol from "./vendor/ol.js";

const MARGIN = 0.15; // of the view, loaded round it
const projection = new ol.Projection({ code: "pixels", units: "pixels" });
const imagery = new ol.TileLayer({ preload: 0 });
const boxes = new ol.VectorSource({ useSpatialIndex: false });
const boxLayer = new ol.VectorLayer({ source: boxes, style: styleOf });

export const map = new ol.Map({
  target: byId("map"),
  layers: [imagery, boxLayer],
  controls: [],
  interactions: ol.interactions({
    doubleClickZoom: false,
    keyboard: false,
    altShiftDragRotate: false,
    pinchRotate: false,
  }),
});

export const flip = ([x, y]) => [x, -y];
export const polygon = (corners) => new ol.Polygon([[...corners, corners[0]].map(flip)]);
export const things = () => boxes.getFeatures().flatMap((each) => each.get("thing") ?? []);
export const pixelSize = () => map.getView().getResolution();

let shown = null; // the number of the image whose view is set
let wanted = 0;
let copied = 1;
let edited = 0;

export async function showImage(image, place) {
  wanted = image;
  if (image !== shown) {
    const about = await get(`images/${image}`);
    if (wanted !== image) return;
    update({ image, selected: null }); // only now, or a box could be saved on an unseen image
    setImage(image, about);
  }
  if (place) look(place);
}

function look({ center, resolution }) {
  map.getView().setResolution(resolution);
  map.getView().setCenter(center);
}

// From the one last asked for, so that an image which can't be read is stepped over.
export function stepImage(by) {
  if (store.album.images[wanted + by]) return showImage(wanted + by);
}

export function showFind({ image, corners }) {
  const resolution = Math.max(...sides(corners)) / 140;
  return showImage(image, { center: flip(centre(corners)), resolution });
}

export function showAll() {
  map.getView().fit(imagery.getExtent(), { padding: [12, 12, 12, 12] });
}

export function viewWindow(margin = 0) {
  const [left, bottom, right, top] = map.getView().calculateExtent();
  const [dx, dy] = [(right - left) * margin, (top - bottom) * margin];
  return [left - dx, -top - dy, right + dx, -bottom + dy];
}

// The smallest mark or find at a place on the map. A region is picked by its edge.
export function thingAt(place) {
  const isHit = (feature) => {
    const [thing, shape] = [feature.get("thing"), feature.getGeometry()];
    const isOnEdge = distance(shape.getClosestPoint(place), place) < 5 * pixelSize();
    return thing && (isOnEdge || (thing.kind !== "complete" && shape.intersectsCoordinate(place)));
  };
  const area = (feature) => feature.getGeometry().getArea();
  return boxes.getFeatures().filter(isHit).sort((a, b) => area(a) - area(b))[0]?.get("thing");
}

// A region is a mark for each class, and they are edited together.
export function withTwins(mark) {
  const isTwin = (other) =>
    other.kind === "complete" && other !== mark && `${other.corners}` === `${mark.corners}`;
  return mark.kind === "complete" ? [mark, ...things().filter(isTwin)] : [mark];
}

const featureOf = (thing) => new ol.Feature({ thing, geometry: polygon(thing.outline ?? thing.corners) });

export const showAtOnce = (marks) => boxes.addFeatures(marks.map(featureOf));

export const loadBoxes = coalesced(async () => {
  if (shown === null) return;
  const [image, revision] = [shown, edited];
  const sight = await get(`images/${image}/sight?${query("view", viewWindow(MARGIN))}`);
  if (image !== shown || store.unsaved || revision !== edited) return; // a later load will follow
  const features = [...sight.marks.map(own), ...sight.finds].map(featureOf);
  for (const [x, y, number, count] of sight.dots) {
    features.push(new ol.Feature({ geometry: new ol.Point([x, -y]), number, count }));
  }
  boxes.clear(true);
  boxes.addFeatures(features);
  update({ zoomed: sight.dots.length > 0 });
});

on(["unsaved"], () => {
  edited += 1;
  // With the server gone, no load would take away a box that was never saved.
  const isRefused = (thing) => thing?.kind && thing.fid === undefined;
  if (!store.unsaved) boxes.removeFeatures(boxes.getFeatures().filter((each) => isRefused(each.get("thing"))));
});
map.on("moveend", () => loadBoxes().catch(() => {}));

// A large image with no overviews is copied at a small size, and fills in as that goes.
on(["server"], () => {
  const now = store.server.copied[shown] ?? 1;
  if (now !== copied) imagery.getSource().setUrl(tileAddress(shown, imagery.get("top"), now));
  copied = now;
});

function tileAddress(image, top, version) {
  return (z, x, y) => `images/${image}/tiles/${top - z}/${x}/${y}?${version}`;
}

function setImage(image, { size: [width, height], tile, topLevel, quickLevel, marked }) {
  const extent = [0, -height, width, 0];
  const resolutions = Array.from({ length: topLevel + 1 }, (_, z) => 2 ** (topLevel - z));
  const tileGrid = new ol.TileGrid({ extent, resolutions, tileSize: tile });
  const url = tileAddress(image, topLevel, 1);
  imagery.setProperties({ extent, top: topLevel });
  imagery.setSource(new ol.ImageTile({ projection, tileGrid, url, transition: 0, zDirection: 0 }));
  boxes.clear(true);
  map.setView(
    new ol.View({
      projection,
      extent,
      constrainOnlyCenter: true,
      enableRotation: false,
      maxResolution: 2 ** topLevel,
      minResolution: 1 / 16,
    }),
  );
  [shown, copied] = [image, 1];
  showAll();
  if (quickLevel < topLevel && pixelSize() > 2 ** quickLevel) {
    const center = flip(marked[0] ?? [width / 2, height / 2]);
    look({ center, resolution: 1 });
  }
  map.dispatchEvent("moveend"); // which it leaves out if the last image was in the same place
}

function styleOf(feature) {
  const thing = feature.get("thing");
  if (thing) return styles.outline(thing.kind ?? "find", colourOf(thing.name));
  const { colours } = store.album;
  const radius = Math.min(6, 2 + Math.round(Math.log2(feature.get("count")) / 2));
  return styles.dot(colours[feature.get("number") % colours.length], radius);
}
