// Keeps the tables of cases and cells in step with the edits, and shows a class across a case.
import { cells } from "review/cell";
import { all, html, one } from "review/dom";
import { structureOf } from "review/iscn";
import { oneClass } from "review/karyogram";

export function updateOverview() {
  for (const cell of cells) {
    const row = one(`#row-${cell.number}`);
    one(".count", row).textContent = cell.kept.length;
    one(".karyotype", row).textContent = cell.karyotype || "no karyotype";
    one(".structure", row).textContent = structureOf(cell.kept).join(", ");
    one(".reasons", row).textContent = cell.doubts[0]?.what ?? "";
    one(".confidence", row).style.visibility = cell.changed ? "hidden" : "";
  }
  one("#to-review").textContent = all("#cells td.reasons").filter((each) => each.textContent).length;
  all(".case").forEach(drawCase);
}

function drawCase(section) {
  const members = cells.filter((cell) => cell.found.case === section.dataset.name);
  const [choice, strip] = [one("select", section), one(".across", section)];
  one(".stale", section).hidden = !members.some((cell) => cell.changed);
  choice.onchange = () => drawCase(section);
  const figure = (cell) => {
    const drawing = oneClass(cell, choice.value);
    drawing.setAttribute("width", drawing.viewBox.baseVal.width);
    return html("a", { href: `#cell-${cell.number}` }, drawing, cell.found.name);
  };
  strip.replaceChildren(...(choice.value ? members.map(figure) : []));
}
