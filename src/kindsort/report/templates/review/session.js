// What the person is doing: the cell in hand, the chromosome selected, and the tool that awaits a click.
import { cells } from "review/cell";
import { all, one } from "review/dom";
import * as edits from "review/edits";
import { updateOverview } from "review/overview";
import { saveSvg } from "review/paper";
import { remember, save } from "review/saving";
import { boxOf, showAll, showBox, zoom } from "review/spread";
import { drawCell, drawSaving, drawSelection, highlight } from "review/workbench";

export const session = {
  cell: null,
  index: null,
  tool: null,
  sketch: [],
  message: "",
  get selected() {
    const chromosome = this.cell?.chromosomes[this.index];
    return chromosome && chromosome.state !== "replaced" ? chromosome : null;
  },
};
const DRAWING = ["redraw", "add"];

export function refresh() {
  drawSaving();
  if (!session.cell) return updateOverview();
  drawCell(session.cell);
  drawSelection(session);
}

export function open(cell) {
  Object.assign(session, { cell, index: null, tool: null, sketch: [], message: "" });
  document.body.classList.toggle("editing", Boolean(cell));
  refresh();
}

export function select(index) {
  Object.assign(session, { index, tool: null, sketch: [], message: "" });
  drawSelection(session);
}

// Run something that changes the cell. A chromosome that it makes becomes the selected one.
export function change(act) {
  const { cell } = session;
  const count = cell.chromosomes.length;
  try {
    const changed = act(cell, session.selected);
    Object.assign(session, { tool: null, sketch: [], message: "" });
    if (cell.chromosomes.length > count) session.index = cell.chromosomes.length - 1;
    remember(cell);
    refresh();
    return changed;
  } catch (error) {
    if (!(error instanceof edits.Refusal)) throw error;
    session.message = error.message;
    drawSelection(session);
  }
}

const edit = (patchesOf) => change((cell, selected) => cell.commit({ patches: patchesOf(selected, cell) }));
const editSelected = (patchesOf) => session.selected && edit(patchesOf);
export const relabel = (label) => editSelected((own) => edits.relabel(own, label));
export const mark = (name) => editSelected((own) => edits.mark(own, name));

// A click on a chromosome or a point, in any of the views. The karyogram gives no point.
export function click(point, chromosome, inSpread = false) {
  const { tool } = session;
  if (!tool) return select(chromosome?.index);
  if (tool === "join") return edit((own, cell) => edits.join(cell, own, chromosome));
  if (DRAWING.includes(tool)) {
    if (inSpread) session.sketch.push(point);
    return drawSelection(session);
  }
  if (!point) return;
  if (!inSpread) session.index = chromosome.index;
  edit((own, cell) => (tool === "split" ? edits.split(cell, own, point) : edits.moveCentromere(own, point)));
}

export function goToDoubt(number) {
  const doubt = session.cell.doubts.find((each) => each.number === Number(number));
  select(doubt.calls[0]);
  highlight("current", "doubt", number);
  showBox(boxOf(doubt));
}

function finish() {
  const { tool, sketch } = session;
  if (tool === "add") edit((_, cell) => edits.add(cell, sketch));
  if (tool === "redraw") edit((own, cell) => edits.redraw(cell, own, sketch));
}

function take(tool) {
  if (session.tool === tool && session.sketch.length) return finish();
  if (tool !== "add" && !session.selected) return;
  Object.assign(session, { tool: session.tool === tool ? null : tool, sketch: [], message: "" });
  drawSelection(session);
}

function stepChromosome(way) {
  const order = all("#karyogram .chromosome").map((each) => Number(each.dataset.index));
  const at = order.indexOf(session.index);
  select(order.at(at < 0 ? Math.min(way, 0) : (at + way) % order.length));
}

function stepCell(way) {
  location.hash = `cell-${cells.at((cells.indexOf(session.cell) + way) % cells.length).number}`;
}

// While a line is being drawn, Delete and Undo take back its last point.
const orLastPoint = (act) => () => {
  if (!DRAWING.includes(session.tool)) return act();
  session.sketch.pop();
  drawSelection(session);
};

export const ACTS = {
  ...Object.fromEntries(["join", "split", "centromere", ...DRAWING].map((tool) => [tool, () => take(tool)])),
  finish,
  cancel: () => select(session.index),
  flip: () => editSelected(edits.flip),
  discard: orLastPoint(() => editSelected(edits.discard)),
  undo: orLastPoint(() => change((cell) => cell.undo())),
  redo: () => change((cell) => cell.redo()),
  save: () => (save(), drawSaving()),
  svg: () => saveSvg(session.cell),
  print: () => print(),
  outlines: () => one("#outlines").click(),
  closer: () => zoom(1.5),
  farther: () => zoom(1 / 1.5),
  whole: showAll,
  nextChromosome: () => stepChromosome(1),
  previousChromosome: () => stepChromosome(-1),
  nextCell: () => stepCell(1),
  previousCell: () => stepCell(-1),
};
