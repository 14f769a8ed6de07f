// Keeps each edit in the browser at once, and writes corrections.csv when asked.
import { cells } from "review/cell";
import { SETTINGS, download } from "review/dom";
import { pointAt } from "review/geometry";

const keyOf = (cell) => `kindsort-review-${cell.found.key}`;
const filed = new Map(); // the state that each cell had when it was last saved
export let remembering = true;

function withStorage(act) {
  try {
    act(localStorage);
  } catch {
    remembering = false; // it is switched off, or full
  }
}

export function remember(cell) {
  withStorage((storage) => storage.setItem(keyOf(cell), JSON.stringify({ state: cell.state, saved: filed.get(cell) })));
}

// Take up the edits of an earlier sitting, or of another tab.
export function recall(key) {
  for (const cell of cells.filter((each) => !key || keyOf(each) === key)) {
    withStorage((storage) => {
      const { state, saved } = JSON.parse(storage.getItem(keyOf(cell))) ?? {};
      if (saved) filed.set(cell, saved);
      if (!state || JSON.stringify(state) === JSON.stringify(cell.state)) return;
      cell.past.push(cell.state);
      cell.show(state);
    });
  }
}

// A cell that was saved and then changed back is written again, to overrule the earlier file.
const worthSaving = () => cells.filter((cell) => cell.changed || cell.found.corrected || filed.has(cell));
export const canSave = () => worthSaving().length > 0;
export const isUnsaved = () =>
  cells.some((cell) => JSON.stringify(cell.state) !== JSON.stringify(filed.get(cell) ?? cell.first));

// A leading apostrophe keeps a spreadsheet from taking text for a formula.
const quoted = (text) => `"${text.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;

function rowsOf(cell) {
  const listed = cell.chromosomes.filter((each) => each.landmarks || each.state !== "replaced");
  return listed.map(({ landmarks, axis, flipped, frame, label, state, change, centromere }) => {
    const { image, fingerprint, box } = cell.found.frames[frame];
    const inImage = (point) => point.map((value, side) => (value - box[side] - 0.5).toFixed(1));
    const [[x, y], [p_x, p_y]] = landmarks
      ? [landmarks[0], landmarks[flipped ? 2 : 1]]
      : [pointAt(axis, 0.5), axis[0]].map(inImage);
    const row = {
      ...{ x, y, p_x, p_y, label, state, fingerprint },
      cell: quoted(cell.found.name),
      image: quoted(image),
      checked: cell.state.checked,
      change: quoted(change),
      centromere_index: centromere.toFixed(4),
      axis: quoted(landmarks ? "" : axis.flatMap(inImage).join(" ")),
      karyotype: quoted(cell.state.written),
    };
    return SETTINGS.columns.map((name) => row[name]);
  });
}

export function save() {
  const saved = worthSaving();
  if (!saved.length) return;
  const lines = [SETTINGS.columns, ...saved.flatMap(rowsOf)].map((row) => row.join(",") + "\n");
  download("corrections.csv", "text/csv", lines.join(""));
  for (const cell of saved) {
    filed.set(cell, cell.state);
    remember(cell);
  }
}
