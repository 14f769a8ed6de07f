// Each edit gives the patches that make it, by chromosome. New chromosomes take the next indices.
import { clamp, distance, isInside, lengthOf, nearestShare, partOf, pointAt, reversed } from "review/geometry";

export class Refusal extends Error {}

const rounded = (value, digits) => Number(value.toFixed(digits));
const gone = (...chromosomes) => Object.fromEntries(chromosomes.map(({ index }) => [index, { state: "replaced" }]));

function drawn(cell, axis, { frame, label = "mar", change = "" }, centromere = 0.4) {
  if (axis.length < 2 || lengthOf(axis) < Math.max(2, cell.found.width / 2)) {
    throw new Refusal("That is too short for a chromosome.");
  }
  const box = cell.found.frames[frame].box;
  const inside = axis.map((point) => point.map((value, side) => rounded(clamp(value, box[side], box[side + 2]), 1)));
  return { frame, label, change, axis: inside, centromere: rounded(centromere, 4), state: "kept" };
}

const centromereOn = (axis, old) => nearestShare(axis, pointAt(old.axis, old.centromere));

export function relabel({ index, label: old, change, span }, label) {
  const kept = label === old;
  return { [index]: { label, state: "kept", change: kept ? change : "", span: kept ? span : null } };
}

export const mark = ({ index }, change) => ({ [index]: { change, span: null } });
export const flip = ({ index, flipped }) => ({ [index]: { flipped: !flipped } });
export const discard = ({ index, state }) => ({ [index]: { state: state === "kept" ? "discarded" : "kept" } });

export function moveCentromere({ index, axis, flipped }, point) {
  const share = nearestShare(axis, point);
  return { [index]: { centromere: rounded(flipped ? 1 - share : share, 4) } };
}

// The nearest two tips meet. The whole has the class, polarity and centromere of `own`.
export function join(cell, own, other) {
  if (!other || own.index === other.index) throw new Refusal("Click another chromosome to join.");
  if (own.frame !== other.frame) throw new Refusal("Those lie in different pictures.");
  const ways = [other.axis, reversed(other.axis)].flatMap((axis) => [[own.axis, axis], [axis, own.axis]]);
  const gap = ([head, tail]) => distance(head.at(-1), tail[0]);
  const [head, tail] = ways.sort((a, b) => gap(a) - gap(b))[0];
  // At a bend the two tips overshoot each other, so the line takes the corner short of them.
  const spare = (line) => Math.min(0.4, cell.found.width / 2 / lengthOf(line));
  const axis = [...partOf(head, 0, 1 - spare(head)), ...partOf(tail, spare(tail), 1)];
  return { ...gone(own, other), [cell.chromosomes.length]: drawn(cell, axis, own, centromereOn(axis, own)) };
}

// The part with the centromere keeps the class. The other comes last, as a marker.
export function split(cell, own, point) {
  const at = nearestShare(own.axis, point);
  const parts = [partOf(own.axis, 0, at), partOf(own.axis, at, 1)];
  const [centric, rest] = own.centromere < at ? parts : reversed(parts);
  const next = cell.chromosomes.length;
  return {
    ...gone(own),
    [next]: drawn(cell, centric, own, centromereOn(centric, own)),
    [next + 1]: drawn(cell, rest, { frame: own.frame }),
  };
}

export const redraw = (cell, own, axis) => ({
  ...gone(own),
  [cell.chromosomes.length]: drawn(cell, axis, own, axis.length > 1 ? centromereOn(axis, own) : 0),
});

export function add(cell, axis) {
  const middle = axis.length > 1 ? pointAt(axis, 0.5) : [-1, -1];
  const frame = cell.found.frames.findIndex(({ box }) => isInside(middle, box));
  if (frame < 0) throw new Refusal("Click two or more points along a chromosome.");
  return { [cell.chromosomes.length]: drawn(cell, axis, { frame }) };
}
