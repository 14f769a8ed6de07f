// The keyboard. Keys work wherever the focus is, except in the ISCN line.
import { SETTINGS } from "review/dom";
import { ACTS, relabel, session } from "review/session";

const PLAIN = {
  f: "flip", delete: "discard", backspace: "discard", j: "join", s: "split", r: "redraw", a: "add",
  c: "centromere", o: "outlines", escape: "cancel", "+": "closer", "-": "farther",
  arrowright: "nextChromosome", arrowleft: "previousChromosome", pagedown: "nextCell", pageup: "previousCell",
};
const LETTERS = { x: "X", y: "Y", m: "mar" };
const SECOND_DIGIT_WITHIN_MS = 1500;
let typed = null;

// A digit files the chromosome at once. A second one, if the two make a class, amends that step.
function typeDigit(digit, time) {
  const { cell, index } = session;
  const follows = typed?.state === cell.state && typed.index === index && time - typed.time < SECOND_DIGIT_WITHIN_MS;
  if (follows && SETTINGS.labels.includes(typed.digit + digit)) {
    if (typed.changed) cell.undo(cell.past, []);
    relabel(typed.digit + digit);
    typed = null;
  } else if (digit !== "0") {
    const changed = relabel(digit);
    typed = { digit, index, time, changed, state: cell.state };
  }
}

function actOf(event) {
  const [key, field] = [event.key.toLowerCase(), event.target];
  const command = event.ctrlKey || event.metaKey;
  if (command && key === "s") return () => (field.id === "line" && field.blur(), ACTS.save());
  if (!session.cell || field.id === "line" || event.altKey) return null;
  if (command) return ACTS[{ z: event.shiftKey ? "redo" : "undo", y: "redo" }[key]];
  if (key === "enter") return session.sketch.length ? ACTS.finish : null;
  if (field.type === "range" && key.startsWith("arrow")) return null;
  if (/^\d$/.test(key)) return () => typeDigit(key, event.timeStamp);
  return key in LETTERS ? () => relabel(LETTERS[key]) : ACTS[PLAIN[key]];
}

export function listenToKeys() {
  addEventListener("keydown", (event) => {
    const act = actOf(event);
    if (!act) return;
    event.preventDefault();
    act();
  });
}
