// The cell's picture with its outlines and numbered doubts. The wheel zooms, and dragging pans.
import { one, svg } from "review/dom";
import { asPoints, boundsOf, clamp, distance, normalAt, partOf, pointAt } from "review/geometry";

const root = one("#spread");
const [DRAG_IN_PIXELS, CLOSEST_IN_WIDTHS] = [4, 4];
let [cell, view, press] = [null, null, null];

function look([x, y, width, height]) {
  view = [x, y, width, height];
  root.setAttribute("viewBox", view.join(" "));
  root.style.setProperty("--pixel", `${1 / (root.getScreenCTM()?.a || 1)}px`);
}

export function showBox([left, top, right, bottom], marginInWidths = 3) {
  const margin = marginInWidths * cell.found.width;
  look([left - margin, top - margin, right - left + 2 * margin, bottom - top + 2 * margin]);
}

export const showAll = () => showBox([0, 0, ...cell.found.size], 0);

export function zoom(factor, [x, y] = [view[0] + view[2] / 2, view[1] + view[3] / 2]) {
  const side = Math.max(view[2], view[3]);
  const scale = clamp(side / factor, CLOSEST_IN_WIDTHS * cell.found.width, 2 * Math.max(...cell.found.size)) / side;
  look([x + (view[0] - x) * scale, y + (view[1] - y) * scale, view[2] * scale, view[3] * scale]);
}

// The box of a doubt's place, or of its chromosomes; null if it concerns the whole cell.
export function boxOf({ box, calls }) {
  return box ?? (calls.length ? boundsOf(calls.flatMap((index) => cell.chromosomes[index].outline)) : null);
}

function outline({ index, outline, axis, centromere, span, label, state }) {
  const [middle, normal] = [pointAt(axis, centromere), normalAt(axis, centromere, cell.found.width / 2)];
  const tick = [-0.6, 0.6].map((way) => middle.map((value, side) => value + way * cell.found.width * normal[side]));
  return svg(
    "g",
    { class: `outline ${state}`, "data-index": index },
    svg("polygon", { points: asPoints(outline) }),
    span && svg("polyline", { class: "span", points: asPoints(partOf(axis, ...span)) }),
    svg("polyline", { class: "centromere", points: asPoints(tick) }),
    svg("text", { x: axis.at(-1)[0], y: axis.at(-1)[1] }, label),
  );
}

function badge(doubt, index, doubts) {
  const [left, top, right, bottom] = boxOf(doubt);
  const before = doubts.slice(0, index).filter((other) => distance(boxOf(other), [left, top]) < 2).length;
  const style = `transform: translateX(calc(${-18 * before} * var(--pixel)))`; // side by side at one place
  return svg(
    "g",
    { class: "doubt", "data-doubt": doubt.number },
    svg("rect", { x: left - 2, y: top - 2, width: right - left + 4, height: bottom - top + 4 }),
    svg("circle", { cx: left, cy: top, style }),
    svg("text", { x: left, y: top, style }, String(doubt.number)),
  );
}

export function drawSpread(shown) {
  const fresh = shown !== cell;
  cell = shown;
  one("use", root).setAttribute("href", `#picture-${cell.number}`);
  const outlines = cell.chromosomes.filter((each) => each.state !== "replaced").map(outline);
  one(".marks", root).replaceChildren(...outlines, ...cell.doubts.filter(boxOf).map(badge));
  if (fresh) showBox(boundsOf(cell.chromosomes.flatMap((each) => each.outline)), 2);
}

export function drawSketch(points) {
  const dots = points.map(([cx, cy]) => svg("circle", { cx, cy }));
  one(".sketch", root).replaceChildren(svg("polyline", { points: asPoints(points) }), ...dots);
}

function pointOf(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(root.getScreenCTM().inverse());
  return [x, y];
}

// `onClick(point, element)` hears of a press and release that did not pan.
export function listenToSpread(onClick) {
  const wheel = (event) => {
    event.preventDefault();
    zoom(Math.exp(-clamp(event.deltaY, -100, 100) / 400), pointOf(event));
  };
  root.addEventListener("wheel", wheel, { passive: false });
  root.onpointerdown = (event) => {
    press = { at: [event.clientX, event.clientY], point: pointOf(event), target: event.target };
    root.setPointerCapture(event.pointerId);
  };
  root.onpointermove = (event) => {
    if (!press || !(press.panned ||= distance(press.at, [event.clientX, event.clientY]) > DRAG_IN_PIXELS)) return;
    const [x, y] = pointOf(event);
    look([view[0] + press.point[0] - x, view[1] + press.point[1] - y, view[2], view[3]]);
  };
  root.onpointerup = () => {
    if (press && !press.panned) onClick(press.point, press.target);
    press = null;
  };
  root.onpointercancel = () => (press = null);
  new ResizeObserver(() => view && look(view)).observe(root);
}
