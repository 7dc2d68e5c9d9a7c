// Drawing, and moving, turning and resizing with the pointer.

import { byId } from "./dom.js";
import * as edits from "./edits.js";
import * as geometry from "./geometry.js";
import { flip, map, pixelSize, polygon, showAtOnce, thingAt, withTwins } from "./map.js";
import { classNames, on, store, update } from "./store.js";
import { highlight } from "./styles.js";
import * as ol from "./vendor/ol.js";

const GRIP = 9; // screen pixels
const HANDLE = 26;
const sketch = new ol.VectorSource({ useSpatialIndex: false });
map.addLayer(new ol.VectorLayer({ source: sketch, style: highlight }));

let clicks = [];
let cursor = null;
let drag = null; // {shape: a point to corners, corners}

export function chooseTool(tool) {
  clicks = [];
  update({ tool, clicks: 0, selected: null });
}

export function escape() {
  drag = null;
  chooseTool(clicks.length ? store.tool : "select");
  draw();
}

// `reshape` takes the selected mark's corners to new ones.
export function reshapeSelected(reshape) {
  const mark = store.selected;
  if (mark && !mark.outline) edits.change(withTwins(mark), { corners: reshape(mark.corners) });
}

export function renameSelected(name) {
  const mark = store.selected;
  if (mark?.kind === "labels" && mark.name !== name) edits.change([mark], { name });
}

export function deleteSelected() {
  if (store.selected) edits.remove(withTwins(store.selected));
  update({ selected: null });
}

function outlineOfClicks(points) {
  if (store.tool === "region") return points.length > 1 && geometry.throughTwo(...points);
  return points.length > 2 && geometry.throughThree(...points);
}

function click(point) {
  if (clicks.length && geometry.distance(clicks.at(-1), point) < 2 * pixelSize()) return;
  const corners = outlineOfClicks([...clicks, point]);
  clicks = corners ? [] : [...clicks, point];
  update({ clicks: clicks.length, selected: null });
  if (!corners) return;
  const [kind, names] =
    store.tool === "box" ? ["labels", [store.className]] : ["complete", classNames().filter(Boolean)];
  const marks = names.map((name) => ({ image: store.image, kind, name, corners }));
  edits.add(marks);
  showAtOnce(marks);
  update(kind === "labels" ? { selected: marks[0] } : { tool: "select" });
}

// What dragging from here would do to the selected mark.
function gripAt(event) {
  const mark = store.selected;
  if (!mark || mark.outline || store.tool !== "select") return null;
  const [{ corners }, start] = [mark, flip(event.coordinate)];
  const isAt = (point) => geometry.distance(point, start) < GRIP * pixelSize();
  const middle = geometry.centre(corners);
  const corner = corners.findIndex(isAt);
  if (isAt(geometry.turnHandle(corners, HANDLE * pixelSize())[1])) {
    return (to) => geometry.turned(corners, geometry.bearing(middle, to) - geometry.bearing(middle, start));
  }
  if (corner >= 0) return (to) => geometry.stretched(corners, corner, to);
  const isOnIt = mark.kind !== "complete" && polygon(corners).intersectsCoordinate(event.coordinate);
  return isOnIt ? (to) => geometry.moved(corners, start, to) : null;
}

function draw() {
  const point = (each) => new ol.Point(flip(each));
  const line = (points) => new ol.LineString(points.map(flip));
  const shapes = clicks.map(point);
  if (clicks.length && cursor) {
    const corners = outlineOfClicks([...clicks, cursor]);
    shapes.push(corners ? polygon(corners) : line([...clicks, cursor]));
  }
  const { selected, find } = store;
  if (selected) {
    const corners = drag?.corners ?? selected.corners;
    const handle = geometry.turnHandle(corners, HANDLE * pixelSize());
    shapes.push(polygon(selected.outline ?? corners));
    if (store.tool === "select" && !selected.outline) {
      shapes.push(line(handle), ...[...corners, handle[1]].map(point));
    }
  }
  if (find?.image === store.image) shapes.push(polygon(find.corners));
  sketch.clear(true);
  sketch.addFeatures(shapes.map((shape) => new ol.Feature(shape)));
}

map.addInteraction(
  new ol.Pointer({
    handleDownEvent(event) {
      const shape = gripAt(event);
      drag = shape && { shape };
      return Boolean(drag);
    },
    handleDragEvent(event) {
      if (drag) drag.corners = drag.shape(flip(event.coordinate));
      draw();
    },
    handleUpEvent() {
      const corners = drag?.corners;
      drag = null;
      if (corners) reshapeSelected(() => corners);
      return false;
    },
    handleMoveEvent(event) {
      cursor = flip(event.coordinate);
      byId("pixel").textContent = `pixel (${cursor.map(Math.floor).join(", ")})`; // as advice names places
      byId("map").style.cursor = store.tool !== "select" ? "crosshair" : gripAt(event) ? "move" : "";
      if (clicks.length) draw();
    },
  }),
);

map.on("click", (event) => {
  document.activeElement.blur();
  if (store.tool !== "select") return click(flip(event.coordinate));
  const thing = thingAt(event.coordinate);
  update(thing && !thing.kind ? { find: thing, selected: null } : { selected: thing ?? null });
});
map.on("moveend", draw);
on(["image"], () => chooseTool(store.tool));
on(["selected", "find", "unsaved", "clicks", "tool", "image"], draw);
