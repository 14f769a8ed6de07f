// One cell under review: the run's result, a person's changes to it, and what follows from them.
import { SETTINGS } from "review/dom";
import { isInside, partOf, reversed, ribbon } from "review/geometry";
import { iscn } from "review/iscn";

const RIBBON_IN_WIDTHS = 1.2;
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

export class Cell {
  constructor(found, number) {
    Object.assign(this, { found, number, past: [], future: [] });
    // `patches` has, by a chromosome's index, the fields that differ from the run's.
    this.first = { patches: {}, checked: found.checked, written: found.written };
    this.show(this.first);
  }

  // Chromosomes keep their indices, and drawn ones come last. Here all lie p arm first.
  show(state) {
    this.state = state;
    const stored = [...this.found.chromosomes];
    for (const [index, patch] of Object.entries(state.patches)) stored[index] = { ...stored[index], ...patch };
    this.chromosomes = stored.map((each, index) => ({
      ...each,
      index,
      outline: each.outline ?? ribbon(each.axis, RIBBON_IN_WIDTHS * this.found.width),
      ...(each.flipped && {
        axis: reversed(each.axis),
        centromere: 1 - each.centromere,
        span: each.span && [1 - each.span[1], 1 - each.span[0]],
      }),
    }));
    this.kept = this.chromosomes.filter((each) => each.state === "kept");
  }

  // One step that can be undone. Any change but the tick itself clears the tick.
  commit({ patches = {}, ...rest }) {
    const merged = { ...this.state.patches };
    for (const [index, patch] of Object.entries(patches)) {
      const base = { flipped: false, ...this.found.chromosomes[index] };
      const differing = Object.entries({ ...merged[index], ...patch }).filter(([key, value]) => !same(value, base[key]));
      merged[index] = Object.fromEntries(differing);
      if (!differing.length) delete merged[index];
    }
    const next = { ...this.state, patches: merged, ...rest };
    if (same(next, this.state)) return false;
    this.past.push(this.state);
    this.future = [];
    this.show({ ...next, checked: rest.checked ?? false });
    return true;
  }

  undo(from = this.past, to = this.future) {
    if (!from.length) return;
    to.push(this.state);
    this.show(from.pop());
  }

  redo() {
    this.undo(this.future, this.past);
  }

  get changed() {
    return !same(this.state, this.first);
  }

  isEdited(index) {
    return ["label", "change", "state"].some((key) => key in (this.state.patches[index] ?? {}));
  }

  // Whether the person has overruled the run in more than polarity and centromeres.
  get overruled() {
    const { checked, written } = this.state;
    return checked || written !== this.first.written || this.chromosomes.some(({ index }) => this.isEdited(index));
  }

  get counted() {
    return SETTINGS.complete.includes(this.kept.length) ? iscn(this.kept) : "";
  }

  get karyotype() {
    return this.overruled ? this.state.written || this.counted : this.found.karyotype;
  }

  // As cases/corrections.py decides. The run's doubts keep their numbers while others are settled.
  get doubts() {
    const found = this.found.doubts.map((doubt, index) => ({ ...doubt, number: index + 1 }));
    if (!this.changed) return found;
    const said = (what) => ({ what, calls: [] });
    const short = `no karyotype: ${this.kept.length} chromosomes found, which is not one whole cell`;
    const own = this.overruled && !this.karyotype ? [said(short)] : [];
    if (this.state.checked) return own;
    if (!this.overruled && !this.first.checked) return found;
    const before = this.found.chromosomes.filter((each) => each.state === "kept").length;
    const unchanged = this.karyotype === this.found.karyotype && this.kept.length === before;
    const drawn = this.kept.filter((each) => !each.landmarks).flatMap((each) => partOf(each.axis, 0, 1, 39));
    const holding = found.filter(({ calls, box, of_karyotype }) => {
      if (calls.some((index) => this.isEdited(index)) || (of_karyotype && !unchanged)) return false;
      return calls.length || !box || !drawn.some((point) => isInside(point, box));
    });
    const isNew = ({ what }) => !holding.some((doubt) => doubt.what === what);
    return [...[said(SETTINGS.unchecked), ...own].filter(isNew), ...holding];
  }
}

export const cells = SETTINGS.cells.flatMap((found, index) => (found ? [new Cell(found, index + 1)] : []));
