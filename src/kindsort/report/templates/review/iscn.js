// Writes a cell's karyotype as chromosomes/nomenclature.py does.
import { SETTINGS } from "review/dom";

const { labels, derivatives } = SETTINGS;
const SEX = ["X", "Y"];
const classesOf = ({ label, change }) => derivatives[change] ?? [label];
const count = (list, wanted) => list.filter((each) => each === wanted).length;

export function iscn(chromosomes) {
  const names = chromosomes.map(({ label, change }) => (change in derivatives ? change : label));
  const classes = chromosomes.flatMap(classesOf);
  const sexes = count(classes, "X") + count(classes, "Y");
  const terms = [names.length, sexes ? SEX.map((each) => each.repeat(count(names, each))).join("") : "U"];
  for (const label of [...SEX, ...labels.slice(0, -SEX.length)]) {
    let excess = (SEX.includes(label) ? sexes : count(classes, label)) - 2;
    const own = [];
    for (const [name, made] of Object.entries(derivatives).filter(([, made]) => made[0] === label)) {
      for (let copy = 0; copy < count(names, name); copy++) {
        const extra = made.length === 1 && excess > 0;
        own.push((extra ? "+" : "") + name);
        excess -= extra;
      }
    }
    if (!SEX.includes(label)) terms.push(...Array(Math.abs(excess)).fill((excess > 0 ? "+" : "-") + label));
    terms.push(...own);
  }
  const markers = count(names, "mar");
  if (markers) terms.push(`+${markers > 1 ? markers : ""}mar`);
  return terms.filter(Boolean).join(",");
}

export const hasArrow = ({ label, change }) => Boolean(change) || label === "mar";

export function structureOf(chromosomes) {
  const named = chromosomes.filter(hasArrow).flatMap(classesOf);
  return [...labels, "mar"].filter((label) => named.includes(label));
}
