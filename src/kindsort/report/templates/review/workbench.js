// Shows the cell in hand: its name and line, tools, spread, karyogram, pair and doubts.
import { SETTINGS, all, html, one } from "review/dom";
import { structureOf } from "review/iscn";
import { karyogramToEdit } from "review/karyogram";
import { drawPair } from "review/pair";
import { canSave, isUnsaved, remembering } from "review/saving";
import { boxOf, drawSketch, drawSpread } from "review/spread";

const HINTS = {
  join: "Click the chromosome to join to this one.",
  split: "Click where to split it, in the spread or the large view.",
  centromere: "Click its centromere, in the spread or the large view.",
  redraw: "Click along it in the spread, from the p tip to the q tip. Enter finishes.",
  add: "Click along the new chromosome in the spread, from the p tip to the q tip. Enter finishes.",
};
const USUAL_HINT = "Click a chromosome, then type its class, drag it, or use a tool.";

export function highlight(name, attribute, value) {
  for (const each of all(`#workbench [data-${attribute}]`)) {
    each.classList.toggle(name, each.dataset[attribute] === String(value));
  }
}

export function drawSaving() {
  for (const button of all("[data-act=save]")) button.disabled = !canSave();
  const unsaved = remembering ? "Not yet in a file" : "Not saved, and this browser keeps nothing";
  for (const note of all(".saving")) note.textContent = isUnsaved() ? unsaved : "";
}

export function drawCell(cell) {
  const { name, banding, examined } = cell.found;
  const structure = structureOf(cell.kept).join(", ");
  one("#name").textContent = one("#name").title = name;
  Object.assign(one("#line"), { value: cell.karyotype, placeholder: "no karyotype" });
  one("#structure").textContent = structure && `Structure: ${structure}`;
  one("#checked").checked = cell.state.checked;
  one("#karyogram").replaceChildren(karyogramToEdit(cell));
  one("#workbench").classList.toggle("light", cell.found.light);
  drawSpread(cell);
  const item = (doubt) => {
    const words = [doubt.number && html("b", {}, String(doubt.number)), doubt.what];
    return html("li", {}, boxOf(doubt) ? html("button", { "data-doubt": doubt.number }, ...words) : html("span", {}, ...words));
  };
  one("#doubts").replaceChildren(...cell.doubts.map(item));
  one("#about").textContent = [
    cell.doubts.length ? "" : "Nothing is in doubt.",
    cell.state.written && `The line is your own. As sorted, the cell is ${cell.counted || "incomplete"}.`,
    `Classified as ${banding} banding.`,
    examined ? "" : "Its structure was not examined.",
  ].join(" ");
}

export function drawSelection({ cell, selected, tool, sketch, message }) {
  highlight("selected", "index", selected?.index);
  for (const control of all("[data-needs-selection]")) control.disabled = !selected;
  for (const name in HINTS) one(`[data-act=${name}]`).setAttribute("aria-pressed", tool === name);
  one("[data-act=undo]").disabled = !cell.past.length;
  one("[data-act=redo]").disabled = !cell.future.length;
  one("[data-act=discard]").textContent = selected?.state === "discarded" ? "Restore" : "Discard";
  one("#label").value = selected?.label ?? "";
  const derivatives = Object.keys(SETTINGS.derivatives).filter((name) => SETTINGS.derivatives[name][0] === selected?.label);
  const changes = selected?.label === "mar" ? [] : ["changed", ...derivatives];
  one("#change").replaceChildren(new Option("normal", ""), ...changes.map((name) => new Option(name)));
  one("#change").value = selected?.change ?? "";
  one("#hint").textContent = message || (tool ? `${HINTS[tool]} Esc cancels.` : USUAL_HINT);
  one("#spread").classList.toggle("aiming", Boolean(tool));
  drawSketch(sketch);
  drawPair(cell, selected);
}
