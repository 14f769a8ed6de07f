// The page itself is the state: a chromosome's class is the place that holds it.
const all = (root, selector) => [...root.querySelectorAll(selector)];
const labelOf = (chromosome) => chromosome.parentElement.dataset.label;
const isFlipped = (chromosome) => chromosome.classList.contains("flipped");
let unsaved = false;

function iscn(labels) {
  const count = (label) => labels.filter((each) => each === String(label)).length;
  const parts = [labels.length, "X".repeat(count("X")) + "Y".repeat(count("Y")) || "-X,-X"];
  for (let label = 1; label <= 22; label++) {
    const excess = count(label) - 2;
    parts.push(...Array(Math.abs(excess)).fill((excess > 0 ? "+" : "-") + label));
  }
  return parts.join(",");
}

class Review {
  constructor(section) {
    this.section = section;
    this.one = (selector) => section.querySelector(selector);
    this.chromosomes = all(section, ".chromosome").sort((a, b) => a.dataset.index - b.dataset.index);
    this.checkbox = this.one(".checked");
    this.first = {
      checked: this.checkbox.checked,
      karyotype: this.one(".karyotype").textContent,
      reasons: this.one(".reasons").textContent,
    };
    this.history = [];
    this.selected = this.dragged = null;
    this.listen();
  }

  listen() {
    const on = (type, act) => this.section.addEventListener(type, act);
    const under = (event) => this.chromosomes[event.target.closest("[data-index]")?.dataset.index];
    on("mouseover", (event) => this.mark("hovered", under(event)));
    on("mouseleave", () => this.mark("hovered", null));
    on("focusin", (event) => under(event) && this.select(under(event)));
    on("click", (event) => under(event)?.focus({ preventScroll: true }));
    on("keydown", (event) => {
      if (!under(event) || event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key.toLowerCase() === "f") this.flip();
      if (event.key === "Delete" || event.key === "Backspace") this.discard();
    });
    on("dragstart", (event) => {
      this.dragged = under(event);
      event.dataTransfer.setData("text/plain", "");
    });
    on("dragend", () => {
      this.dragged = null;
      this.one(".target")?.classList.remove("target");
    });
    on("dragover", (event) => {
      const place = this.dragged && event.target.closest(".place");
      this.one(".target")?.classList.remove("target");
      place?.classList.add("target");
      if (place) event.preventDefault();
    });
    on("drop", (event) => {
      event.preventDefault();
      this.select(this.dragged);
      this.change(event.target.closest(".place").dataset.label);
    });
    this.one(".class").onchange = (event) => this.change(event.target.value);
    this.one(".flip").onclick = () => this.flip();
    this.one(".discard").onclick = () => this.discard();
    this.one(".undo").onclick = () => this.place(...this.history.pop());
    this.one(".save").onclick = save;
    this.checkbox.onchange = () => this.update();
  }

  mark(name, chromosome) {
    for (const each of all(this.section, "[data-index]")) {
      each.classList.toggle(name, each.dataset.index === chromosome?.dataset.index);
    }
  }

  select(chromosome) {
    this.selected = chromosome;
    this.mark("selected", chromosome);
    const discarded = labelOf(chromosome) === SETTINGS.discard;
    this.one(".class").value = discarded ? "" : labelOf(chromosome);
    this.one(".discard").textContent = discarded ? "Restore" : "Discard";
    for (const tool of all(this.section, ".class, .flip, .discard")) tool.disabled = false;
  }

  flip() {
    this.change(labelOf(this.selected), !isFlipped(this.selected));
  }

  discard() {
    const discarded = labelOf(this.selected) === SETTINGS.discard;
    this.change(discarded ? this.selected.dataset.called : SETTINGS.discard);
  }

  change(label, flipped = isFlipped(this.selected)) {
    this.history.push([this.selected, labelOf(this.selected), isFlipped(this.selected)]);
    this.place(this.selected, label, flipped);
  }

  place(chromosome, label, flipped) {
    const focused = document.activeElement === chromosome;
    if (label !== labelOf(chromosome)) this.one(`.place[data-label="${label}"]`).append(chromosome);
    if (focused) chromosome.focus({ preventScroll: true });
    chromosome.classList.toggle("flipped", flipped);
    chromosome.classList.toggle("moved", label !== chromosome.dataset.label);
    const outline = this.one(`.outline[data-index="${chromosome.dataset.index}"]`);
    if (outline) {
      outline.classList.toggle("discarded", label === SETTINGS.discard);
      outline.querySelector("text").textContent = label;
    }
    this.select(chromosome);
    this.update();
  }

  get changed() {
    return Boolean(this.one(".moved, .flipped")) || this.checkbox.checked !== this.first.checked;
  }

  get worthSaving() {
    return this.changed || "corrected" in this.section.dataset;
  }

  update() {
    const labels = this.chromosomes.map(labelOf).filter((label) => label !== SETTINGS.discard);
    let { karyotype, reasons } = this.first;
    if (this.changed) {
      const complete = SETTINGS.complete.includes(labels.length);
      karyotype = complete ? iscn(labels) : "no karyotype";
      if (this.checkbox.checked) reasons = complete ? "" : "it is not one whole cell";
      else reasons = [...new Set([SETTINGS.unchecked, ...reasons.split("; ")])].filter(Boolean).join("; ");
    }
    const row = document.getElementById(`${this.section.id}-row`);
    row.querySelector(".count").textContent = labels.length;
    for (const part of [row, this.section]) {
      part.querySelector(".karyotype").textContent = karyotype;
      part.querySelector(".reasons").textContent = reasons;
    }
    this.one(".warning").hidden = !reasons;
    this.one(".undo").disabled = !this.history.length;
    document.getElementById("to-review").textContent = all(document, "section .warning:not([hidden])").length;
    unsaved = reviews.some((review) => review.changed);
    offerSaving();
  }

  rows() {
    return this.chromosomes.map((chromosome) => {
      const [middle, ...tips] = JSON.parse(chromosome.dataset.landmarks);
      const names = [this.section.dataset.name, chromosome.dataset.image].map(quoted);
      const pTip = tips[Number(isFlipped(chromosome))];
      return [...names, ...middle, ...pTip, labelOf(chromosome), this.checkbox.checked];
    });
  }
}

// A leading apostrophe keeps a spreadsheet from taking a name for a formula.
const quoted = (text) => `"${text.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;

function offerSaving() {
  const nothing = !reviews.some((review) => review.worthSaving);
  for (const button of all(document, ".save")) button.disabled = nothing;
}

function save() {
  const rows = reviews.filter((review) => review.worthSaving).flatMap((review) => review.rows());
  const lines = [SETTINGS.columns, ...rows].map((row) => row.join(",") + "\n");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  link.download = "corrections.csv";
  link.click();
  unsaved = false;
}

const reviews = all(document, ".cell").map((section) => new Review(section));
offerSaving();
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
