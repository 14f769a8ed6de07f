// Connects the page's controls to the session.
import { cells } from "review/cell";
import { one } from "review/dom";
import { distance } from "review/geometry";
import { listenToKeys } from "review/keys";
import { listenToPair } from "review/pair";
import { printKaryogramsOf } from "review/paper";
import { isUnsaved, recall } from "review/saving";
import { ACTS, change, click, goToDoubt, mark, open, refresh, relabel, select, session } from "review/session";
import { listenToSpread } from "review/spread";
import { highlight } from "review/workbench";

const DRAG_IN_PIXELS = 6;
const valueAt = (element, name) => element?.closest(`[data-${name}]`)?.dataset[name];
const chromosomeAt = (element) => session.cell.chromosomes[valueAt(element, "index")];

function listenToKaryogram() {
  const board = one("#karyogram");
  let press = null;
  const placeAt = ({ clientX: x, clientY: y }) =>
    distance(press.at, [x, y]) > DRAG_IN_PIXELS ? valueAt(document.elementFromPoint(x, y), "label") : undefined;
  board.onpointerdown = (event) => {
    const [chromosome, aiming] = [chromosomeAt(event.target), session.tool];
    click(null, chromosome);
    press = chromosome && !aiming ? { at: [event.clientX, event.clientY] } : null;
  };
  addEventListener("pointermove", (event) => press && highlight("target", "label", placeAt(event)));
  addEventListener("pointerup", (event) => {
    const label = press && placeAt(event);
    press = null;
    highlight("target", "label", null);
    if (label === "discarded") session.selected.state === "kept" && ACTS.discard();
    else if (label) relabel(label);
  });
}

function listenToFields() {
  one("#label").onchange = ({ target }) => relabel(target.value);
  one("#change").onchange = ({ target }) => mark(target.value);
  one("#checked").onchange = ({ target }) => change((cell) => cell.commit({ checked: target.checked }));
  one("#line").onchange = ({ target }) => {
    const line = target.value.trim();
    change((cell) => cell.commit({ written: line === cell.counted ? "" : line }));
  };
  one("#line").addEventListener("keydown", ({ key, target }) => key === "Enter" && target.blur());
  one("#outlines").onchange = ({ target }) => one("#spread").classList.toggle("bare", !target.checked);
  for (const name of ["contrast", "brightness"]) {
    one(`#${name}`).oninput = ({ target }) => one("#workbench").style.setProperty(`--${name}`, 2 ** target.value);
  }
}

addEventListener("click", ({ target }) => {
  ACTS[valueAt(target, "act")]?.();
  if (target.closest("#doubts button")) goToDoubt(valueAt(target, "doubt"));
});
one("#workbench").onpointerover = ({ target }) => highlight("hovered", "index", valueAt(target, "index"));
listenToSpread((point, element) => {
  const doubt = !session.tool && valueAt(element, "doubt");
  doubt ? goToDoubt(doubt) : click(point, chromosomeAt(element), true);
});
listenToPair(click);
listenToKaryogram();
listenToFields();
listenToKeys();
printKaryogramsOf(() => (session.cell ? [session.cell] : cells));

// The address says which cell is open, so the browser's Back and Reload work.
function follow() {
  one("#line").blur();
  open(cells.find((cell) => location.hash === `#cell-${cell.number}`) ?? null);
}
addEventListener("hashchange", follow);
addEventListener("resize", () => session.cell && select(session.index));
addEventListener("storage", ({ key }) => key && (recall(key), refresh()));
addEventListener("beforeunload", (event) => {
  one("#line").blur();
  if (isUnsaved()) event.preventDefault();
});
recall();
follow();
