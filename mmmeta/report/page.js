// The lists of images and of labels to check, their filters, the threshold and the table of classes.

const CARDS_AT_ONCE = 12;
const SUSPECTS_AT_ONCE = 20;
const MOST_PRINTED_SUSPECTS = 200;
const PLOT = { left: 40, top: 10, width: 370, height: 170 };
const CURVES = [
  ["precision", "#2f7de1"],
  ["recall", "#e07b00"],
  ["F1", "#18a070"],
];

// It draws the first cards of a section, and more when asked.
class Cards {
  constructor(section, atOnce, cardOf) {
    this.holder = section.querySelector(".cards");
    this.more = section.querySelector(".more");
    this.printed = section.querySelector(".printed:has(+ .cards)");
    this.atOnce = atOnce;
    this.cardOf = cardOf;
    this.more.addEventListener("click", () => {
      const first = this.holder.children.length;
      this.extend(2 * first);
      this.holder.children[first].focus();
    });
  }

  show(entries, count = this.atOnce) {
    this.entries = entries;
    this.holder.replaceChildren();
    this.extend(count);
  }

  extend(count) {
    const withImages = this.entries.filter((entry) => entry.image);
    for (const entry of this.entries.slice(this.holder.children.length, count)) {
      const card = html(entry.image ? "button" : "div", { class: "card" }, ...this.cardOf(entry));
      if (entry.image)
        card.addEventListener("click", () => openViewer(withImages, withImages.indexOf(entry)));
      this.holder.append(card);
    }
    const left = this.entries.length - this.holder.children.length;
    this.more.hidden = left === 0;
    this.more.textContent = `Show more (${left} left)`;
    this.printed.textContent = left
      ? `The first ${this.holder.children.length} of ${this.entries.length} are printed.`
      : "";
  }
}

function titleOf(file) {
  return html("b", { title: data.folder + file }, file);
}

function suspectCard({ image, suspect }) {
  const box = suspect.labelBox ?? suspect.predictedBox;
  const facts = [suspect.annotation && `annotation ${suspect.annotation}`, box && `box [${box.join(", ")}]`];
  const words = [html("span", {}, suspect.caption), html("span", {}, facts.filter(Boolean).join(", "))];
  if (!image) return [html("span", {}, data.folder + suspect.file), ...words];
  const canvas = canvasOf(
    image,
    ...(suspect.closeUp ? [placed(suspect.closeUp, suspect.window)] : []),
    ...shapesOfSuspect(suspect),
  );
  if (suspect.window) canvas.setAttribute("viewBox", suspect.window.join(" "));
  return [canvas, titleOf(suspect.file), ...words];
}

const gallery = new Cards(byId("gallery"), CARDS_AT_ONCE, ({ image }) => {
  return [task.thumbnail(image), titleOf(image.file), html("span", {}, task.caption(image))];
});

function drawGallery(count) {
  let entries = data.images.map((image) => ({ image, marks: task.marks(image).filter(passes) }));
  if (isFiltered()) {
    const amountOf = (entry) => entry.marks.reduce((sum, mark) => sum + (mark[2] === RIGHT ? 0 : mark[3]), 0);
    entries = entries
      .filter((entry) => entry.marks.length)
      .sort((first, second) => amountOf(second) - amountOf(first));
  }
  gallery.show(entries, count);
  byId("matches").textContent = isFiltered()
    ? `${entries.length} of the ${data.images.length} on this page: ${filterInWords()}.`
    : "";
}

function filterInWords() {
  const { label, kind, cell } = state.filter;
  if (!cell) return [label === undefined ? "" : nameOf(label), kind].filter(Boolean).join(", ");
  const [truth, predicted] = cell;
  if (predicted === NO_PARTNER) return `${nameOf(truth)}, missed`;
  if (truth === NO_PARTNER) return `${nameOf(predicted)}, detected with no label of its own`;
  return truth === predicted ? `${nameOf(truth)}, found` : `${nameOf(truth)} taken for ${nameOf(predicted)}`;
}

function setFilter(filter) {
  state.filter = filter;
  byId("class-filter").value = filter.label ?? "";
  byId("kind-filter").value = filter.kind ?? "";
  byId("clear-filter").hidden = !isFiltered();
  drawGallery();
}

function connectFilters() {
  for (const menu of [byId("class-filter"), byId("kind-filter")]) {
    menu.addEventListener("change", () => {
      const label = byId("class-filter").value;
      const kind = byId("kind-filter").value;
      setFilter({ ...(label && { label: Number(label) }), ...(kind && { kind }) });
    });
  }
  byId("clear-filter").addEventListener("click", () => {
    setFilter({});
    byId("class-filter").focus();
  });
  for (const button of document.querySelectorAll("[data-filter]")) {
    button.addEventListener("click", () => {
      setStep(data.countedStep); // at which the tables count
      setFilter(JSON.parse(button.dataset.filter));
      byId("gallery").scrollIntoView();
      byId("gallery").querySelector("h2").focus();
    });
  }
}

function setStep(step) {
  if (!data.cuts.length) return;
  state.step = step;
  const [threshold, precision, recall] = data.cuts[step];
  for (const slider of document.querySelectorAll(".slider")) {
    slider.querySelector("input").value = step;
    slider.querySelector("input").setAttribute("aria-valuetext", threshold);
    slider.querySelector("output").textContent = threshold;
    slider.querySelector("span").textContent =
      `precision ${perCent(precision)}, recall ${perCent(recall)}${step === data.countedStep ? " (as in the tables)" : ""}`;
  }
  byId("printed-threshold").textContent = `The pictures have the detections with a score of ${threshold} or more.`;
  drawThresholdPlot();
}

function connectSliders() {
  for (const input of document.querySelectorAll(".slider input")) {
    input.addEventListener("input", () => {
      setStep(Number(input.value));
      if (byId("viewer").open) drawViewer();
      else drawGallery(Math.max(gallery.holder.children.length, CARDS_AT_ONCE));
    });
  }
  // The cards stay while the viewer is open, so that the focus can return to its own.
  byId("viewer").addEventListener("close", () => {
    const focused = [...gallery.holder.children].indexOf(document.activeElement);
    drawGallery(Math.max(gallery.holder.children.length, CARDS_AT_ONCE));
    gallery.holder.children[focused]?.focus();
  });
}

function drawThresholdPlot() {
  const xOf = (threshold) => PLOT.left + PLOT.width * threshold;
  const yOf = (share) => PLOT.top + PLOT.height * (1 - share);
  const parts = [0, 0.25, 0.5, 0.75, 1].flatMap((value) => [
    svg("line", { x1: xOf(0), x2: xOf(1), y1: yOf(value), y2: yOf(value) }),
    svg("text", { x: xOf(0) - 5, y: yOf(value) + 4, "text-anchor": "end" }, `${100 * value}%`),
    svg("text", { x: xOf(value), y: yOf(0) + 16, "text-anchor": "middle" }, value),
  ]);
  CURVES.forEach(([name, colour], place) => {
    const points = data.cuts.map((cut) => `${xOf(cut[0])},${yOf(cut[place + 1])}`).join(" ");
    parts.push(
      svg("polyline", { points, stroke: colour }),
      svg("text", { x: xOf(1) + 12, y: 70 + 20 * place, fill: colour }, name),
    );
  });
  const chosen = xOf(data.cuts[state.step][0]);
  parts.push(svg("line", { x1: chosen, x2: chosen, y1: yOf(0), y2: yOf(1), class: "chosen" }));
  parts.push(svg("text", { x: xOf(0.5), y: yOf(0) + 34, "text-anchor": "middle" }, "score threshold"));
  byId("by-threshold").replaceChildren(...parts);
}

function connectSorting() {
  const headings = [...document.querySelectorAll("#classes thead th")];
  const body = document.querySelector("#classes tbody");
  headings.forEach((heading, column) =>
    heading.addEventListener("click", () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      // A class that has no such figure comes last, either way.
      const keyOf = (row) =>
        row.cells[column].dataset.key === "" ? Number.MAX_VALUE : sign * row.cells[column].dataset.key;
      body.append(...[...body.rows].sort((first, second) => keyOf(first) - keyOf(second)));
    }),
  );
}

function showSuspects() {
  if (!data.suspects.length) return;
  const images = new Map(data.images.map((image) => [image.file, image]));
  const cards = new Cards(byId("suspects"), SUSPECTS_AT_ONCE, suspectCard);
  cards.show(data.suspects.map((suspect) => ({ suspect, image: images.get(suspect.file) })));
  addEventListener("beforeprint", () => cards.extend(MOST_PRINTED_SUSPECTS));
  cards.holder.addEventListener(
    "click",
    () => {
      setStep(data.countedStep); // the disputed detection must be drawn, and in full
      setFilter({});
    },
    { capture: true },
  );
}

function hintAtHiddenColumns() {
  const matrix = document.querySelector("#matrix .wide");
  new ResizeObserver(() => {
    byId("sideways").hidden = matrix.scrollWidth <= matrix.clientWidth;
  }).observe(matrix);
}

connectViewer();
connectFilters();
connectSliders();
connectSorting();
hintAtHiddenColumns();
setStep(data.countedStep);
showSuspects();
drawGallery();
