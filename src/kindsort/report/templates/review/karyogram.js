// Draws chromosomes as SVG, p arm up with their centromeres in line. Each is the cell's own picture,
// clipped and rotated, so nothing is resampled before it is shown or printed.
import { SETTINGS, svg } from "review/dom";
import { asPoints, boundsOf, lengthOf, pointAt } from "review/geometry";
import { hasArrow } from "review/iscn";

const AVERAGE_LENGTH = 105;
const [WIDTH, GAP, MARGIN, ARROW, NARROWEST] = [860, 8, 22, 22, 24];
let clips = 0;

const text = (words, x, y, size, more = {}) =>
  svg("text", { x, y, "font-size": size, "text-anchor": "middle", fill: "currentColor", ...more }, words);

// The run's own median, so that an edit does not rescale the rest.
function zoomOf(cell) {
  const lengths = cell.found.chromosomes.map((each) => lengthOf(each.axis)).sort((a, b) => a - b);
  return AVERAGE_LENGTH / lengths[lengths.length >> 1];
}

// One chromosome, with its left edge at x = 0 and its centromere at y = 0.
function tile(cell, chromosome, zoom, marked) {
  const { axis, outline, centromere, span, index, label, second, percent } = chromosome;
  const angle = Math.atan2(axis.at(-1)[0] - axis[0][0], axis.at(-1)[1] - axis[0][1]);
  const [x, y] = pointAt(axis, centromere);
  const matrix = new DOMMatrix().scale(zoom).rotate((angle * 180) / Math.PI).translate(-x, -y);
  const placed = ([x, y]) => [matrix.a * x + matrix.c * y + matrix.e, matrix.b * x + matrix.d * y + matrix.f];
  const [left, top, right, bottom] = boundsOf(outline.map(placed));
  const [width, clip] = [Math.max(right - left, NARROWEST), `clip-${++clips}`];
  const picture = svg("use");
  picture.setAttributeNS("http://www.w3.org/1999/xlink", "xlink:href", `#picture-${cell.number}`);
  const node = svg(
    "g",
    {},
    svg("clipPath", { id: clip }, svg("polygon", { points: asPoints(outline) })),
    svg("g", { transform: `translate(${(width - right - left) / 2}) ${matrix}`, "clip-path": `url(#${clip})` }, picture),
  );
  if (hasArrow(chromosome)) {
    const level = span ? placed(pointAt(axis, (span[0] + span[1]) / 2))[1] : 0;
    const d = `M${width + 3},${level}l9,-5v4h9v2h-9v4z`;
    node.append(svg("path", { class: "arrow", d, fill: "currentColor" }));
  }
  if (marked) {
    const [edited, doubtful] = [cell.isEdited(index), second && !cell.isEdited(index) && !cell.state.checked];
    node.setAttribute("class", `chromosome${edited ? " edited" : ""}${doubtful ? " doubtful" : ""}`);
    node.dataset.index = index;
    node.append(
      svg("rect", { x: -2, y: top - 2, width: width + 4, height: bottom - top + 4 }),
      svg("title", {}, edited ? label : `${label} (${percent}%)`),
    );
    if (doubtful) node.append(text(`${second}?`, width / 2, bottom + 16, 14));
  }
  return { node, room: width + GAP + ARROW * hasArrow(chromosome), above: -top, below: bottom };
}

// A row of places, each a caption under some tiles. It can be drawn once the sheet's width is known.
function row(places) {
  const tiles = places.flatMap((place) => place.tiles);
  const [above, below] = ["above", "below"].map((side) => Math.max(12, ...tiles.map((each) => each[side])));
  const spans = places.map((place) => Math.max(44, place.tiles.reduce((sum, each) => sum + each.room, 0)));
  const [filled, foot] = [spans.reduce((sum, span) => sum + span, 0), above + below + 22];
  function draw(width, top) {
    const space = (width - filled) / (places.length + 1);
    let left = space;
    return places.map(({ label, tiles }, index) => {
      const span = spans[index] - GAP;
      const place = svg(
        "g",
        { class: "place", "data-label": label, transform: `translate(${left} ${top})` },
        svg("rect", { x: -GAP, y: -GAP, width: span + 2 * GAP, height: foot + 34, fill: "none" }),
        svg("path", { d: `M0,${foot}h${span}`, stroke: "#888" }),
        text(label, span / 2, foot + 20, 18),
      );
      let x = 0;
      for (const { node, room } of tiles) {
        node.setAttribute("transform", `translate(${x} ${above})`);
        place.append(node);
        x += room;
      }
      left += spans[index] + space;
      return place;
    });
  }
  return { width: filled + MARGIN * (places.length + 1), height: foot + 40, draw };
}

function sheet(cell, rows, { title = "", width = WIDTH } = {}) {
  width = Math.max(width, ...rows.map((each) => each.width), 12 * title.length);
  const root = svg("svg", { color: cell.found.light ? "#fff" : "#000", "font-family": "Helvetica, Arial, sans-serif" });
  let top = title ? 56 : 2 * GAP;
  if (title) root.append(text(title, width / 2, 32, 22));
  for (const each of rows) {
    root.append(...each.draw(width, top));
    top += each.height;
  }
  root.prepend(svg("rect", { width, height: top, fill: cell.found.light ? "#000" : "#fff" }));
  root.setAttribute("viewBox", `0 0 ${width} ${top}`);
  return root;
}

// By custom a changed chromosome stands to the right of its homologue.
function place(cell, label, marked, members = cell.kept.filter((each) => each.label === label)) {
  const [ordered, zoom] = [members.toSorted((a, b) => hasArrow(a) - hasArrow(b)), zoomOf(cell)];
  return { label, tiles: ordered.map((each) => tile(cell, each, zoom, marked)) };
}

export function karyogramToEdit(cell) {
  const rows = SETTINGS.rows.map((labels) => row(labels.map((label) => place(cell, label, true))));
  const discarded = cell.chromosomes.filter((each) => each.state === "discarded");
  return sheet(cell, [...rows, row([place(cell, "discarded", true, discarded)])]);
}

export function karyogramForPaper(cell) {
  const wanted = ({ label, tiles }) => label !== "mar" || tiles.length;
  const rows = SETTINGS.rows.map((labels) => row(labels.map((label) => place(cell, label, false)).filter(wanted)));
  const flag = cell.doubts.length ? " (needs review)" : "";
  return sheet(cell, rows, { title: `${cell.found.name}: ${cell.karyotype || "no karyotype"}${flag}` });
}

export const oneClass = (cell, label) => sheet(cell, [row([place(cell, label, false)])], { width: 0 });
