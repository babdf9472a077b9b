// How one image and what is known of it are drawn, for each task. Names only ever become text nodes.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const NO_PARTNER = data.classes.length;
const IGNORED = 255;
const RIGHT = "right";
const LEAST_GAP = 14; // pixels between the names of regions

// A `mark` is [true class, predicted class, kind, amount]: one part of an image that a filter can find.
const state = { step: data.countedStep, filter: {} };

function byId(id) {
  return document.getElementById(id);
}

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function perCent(share) {
  return share > 0 && share < 0.005 ? "under 1%" : `${Math.round(100 * share)}%`;
}

function nameOf(label) {
  return label === IGNORED && data.unit === "pixels" ? "ignored" : data.classes[label];
}

function isFiltered() {
  return Object.keys(state.filter).length > 0;
}

function passes([truth, predicted, kind]) {
  const { label, kind: wantedKind, cell } = state.filter;
  if (label !== undefined && truth !== label && predicted !== label) return false;
  if (cell !== undefined && (truth !== cell[0] || predicted !== cell[1])) return false;
  return wantedKind === undefined || kind === wantedKind;
}

function placed(address, [x, y, width, height], attributes = {}) {
  return svg("image", { href: address, x, y, width, height, preserveAspectRatio: "none", ...attributes });
}

// Return an SVG with the image's own pixels as its coordinates.
function canvasOf(image, ...layers) {
  const whole = [0, 0, ...image.size];
  return svg("svg", { viewBox: whole.join(" ") }, placed(image.picture, whole), ...layers);
}

function shapeOf({ box: [x, y, width, height], outline }, classes) {
  const path = outline || `M${x} ${y}h${width}v${height}h${-width}Z`;
  const line = svg("path", { d: path, class: outline ? "mask" : "box" });
  return svg("g", { class: `shape ${classes}` }, svg("path", { d: path, class: "halo" }), line);
}

// Each task has `marks`, a `caption`, a `thumbnail`, the viewer's `panes`, and perhaps words for a point.

const objectTask = {
  // Return the labels and the detections that the threshold keeps, each with its mark and its words.
  things(image) {
    const isKept = (detection) => detection !== undefined && detection.step >= state.step;
    const markOf = (detection) => {
      const hasClaim = detection.kind === RIGHT || detection.kind === "wrong class";
      return [
        hasClaim ? image.objects[detection.partner].label : NO_PARTNER,
        detection.label,
        detection.kind,
        1,
      ];
    };
    const labels = image.objects.map((object) => {
      const claim = image.detections[object.claim];
      const name = `Label: ${nameOf(object.label)}`;
      if (!isKept(claim)) {
        const mark = [object.label, NO_PARTNER, "missed", 1];
        return { shape: object, mark, counts: true, classes: "label missed", words: `${name}. Missed.` };
      }
      const words = `${name}. Detected as ${nameOf(claim.label)}, score ${claim.score}, IoU ${claim.iou}.`;
      return { shape: object, mark: markOf(claim), counts: false, classes: "label", words };
    });
    const detections = image.detections.filter(isKept).map((detection) => {
      const partner = image.objects[detection.partner];
      const overlap = partner
        ? `IoU ${detection.iou} with the label ${nameOf(partner.label)}`
        : "IoU under 0.1 with any label";
      const words = `Detection: ${nameOf(detection.label)}, score ${detection.score}, ${overlap}: ${detection.kind}.`;
      const classes = detection.kind === RIGHT ? "prediction" : "prediction wrong";
      return { shape: detection, mark: markOf(detection), counts: true, classes, words };
    });
    return { labels, detections };
  },

  marks(image) {
    const { labels, detections } = this.things(image);
    return [...detections, ...labels].filter((thing) => thing.counts).map((thing) => thing.mark);
  },

  caption(image) {
    const counts = new Map([[RIGHT, 0]]);
    for (const [, , kind] of this.marks(image)) counts.set(kind, (counts.get(kind) ?? 0) + 1);
    return [...counts].map(([kind, count]) => `${kind}: ${count}`).join(", ");
  },

  shapes(things) {
    // The filter's shapes lie on top, where a pointer can reach them, and then the small ones.
    const isFaint = (thing) => (thing.mark ? !passes(thing.mark) : isFiltered());
    const area = (thing) => thing.shape.box[2] * thing.shape.box[3];
    return things
      .sort((first, second) => isFaint(second) - isFaint(first) || area(second) - area(first))
      .map((thing) => {
        const shape = shapeOf(thing.shape, thing.classes);
        shape.classList.toggle("faint", isFaint(thing));
        shape.setAttribute("aria-label", thing.words);
        return shape;
      });
  },

  thumbnail(image) {
    const { labels, detections } = this.things(image);
    const shown = [...detections, ...labels.filter((thing) => thing.mark[2] !== RIGHT)];
    return canvasOf(image, ...this.shapes(shown));
  },

  panes(image, shown) {
    const { labels, detections } = this.things(image);
    const crowds = image.crowds.map((crowd) => {
      const words = `Label: a crowd of ${nameOf(crowd.label)}. Detections on it are not counted.`;
      return { shape: crowd, classes: "label crowd", words };
    });
    const shapes = this.shapes([
      ...(shown.truth ? [...crowds, ...labels] : []),
      ...(shown.prediction ? detections : []),
    ]);
    for (const shape of shapes)
      filled(shape, { tabindex: shape.classList.contains("faint") ? -1 : 0, role: "img" }, []);
    return [["", canvasOf(image, ...shapes)]];
  },
};

const pixelTask = {
  labelsIn(image, layer) {
    const runs = atob(image[layer].runs);
    const labels = new Uint8Array(image.mapSize[0] * image.mapSize[1]);
    for (let place = 0, start = 0; place < runs.length; place += 2) {
      const end = start + runs.charCodeAt(place + 1);
      labels.fill(runs.charCodeAt(place), start, end);
      start = end;
    }
    return labels;
  },

  // `colourAt` gets a pixel's two labels and its index, and returns red, green, blue and opacity, or nothing.
  painted(image, colourAt, kind) {
    const [width, height] = image.mapSize;
    const truth = this.labelsIn(image, "truth");
    const predicted = this.labelsIn(image, "prediction");
    const picture = new ImageData(width, height);
    for (let place = 0; place < truth.length; place++) {
      let colour = colourAt(truth[place], predicted[place], place);
      if (colour === IGNORED) {
        const grey = ((place % width) + Math.floor(place / width)) % 8 < 4 ? 102 : 153;
        colour = [grey, grey, grey, 255];
      }
      if (colour) picture.data.set(colour, 4 * place);
    }
    const canvas = html("canvas", { width, height });
    canvas.getContext("2d").putImageData(picture, 0, 0);
    return placed(canvas.toDataURL(), [0, 0, ...image.size], { class: `map ${kind}` });
  },

  wrongPixels(image) {
    const strong = [255, 45, 135, 200];
    const faint = [255, 45, 135, 50];
    const kinds = this.labelsIn(image, "kinds");
    return this.painted(
      image,
      (truth, predicted, place) => {
        if (truth === IGNORED) return IGNORED;
        if (truth === predicted) return null;
        return passes([truth, predicted, data.kinds[kinds[place]]]) ? strong : faint;
      },
      "errors",
    );
  },

  regions(image, layer) {
    const colours = data.colours.map((colour) => [...colour, 255]);
    const map = this.painted(
      image,
      (...labels) => colours[labels[layer === "truth" ? 0 : 1]] ?? IGNORED,
      "classes",
    );
    const scale = image.size[0] / image.mapSize[0];
    const names = image[layer].names.map(([label, x, y]) => {
      const across = x / image.mapSize[0];
      const anchor = across < 0.1 ? "start" : across > 0.9 ? "end" : "middle";
      const inside = Math.min(Math.max(y, LEAST_GAP / 2), image.mapSize[1] - LEAST_GAP / 2);
      return svg(
        "text",
        { x: x * scale, y: inside * scale, class: "region", style: `text-anchor: ${anchor}` },
        nameOf(label),
      );
    });
    return [map, ...names];
  },

  marks: (image) => image.marks,

  caption(image) {
    const whole = `${perCent(image.wrong)} of the labelled pixels are wrong`;
    const chosen = image.marks.filter((mark) => mark[2] !== RIGHT && passes(mark));
    if (!isFiltered() || !chosen.length) return whole;
    return `${whole}, ${perCent(chosen.reduce((sum, mark) => sum + mark[3], 0))} in this way`;
  },

  thumbnail(image) {
    return canvasOf(image, this.wrongPixels(image));
  },

  panes(image, shown) {
    const panes = [
      shown.wrong ? ["Wrong pixels", canvasOf(image, this.wrongPixels(image))] : ["Photo", canvasOf(image)],
    ];
    if (shown.truth) panes.push(["Labels", canvasOf(image, ...this.regions(image, "truth"))]);
    if (shown.prediction) panes.push(["Prediction", canvasOf(image, ...this.regions(image, "prediction"))]);
    return panes;
  },

  legend(image) {
    const present = new Set([...this.labelsIn(image, "truth"), ...this.labelsIn(image, "prediction")]);
    return [...present]
      .filter((label) => label !== IGNORED)
      .sort((first, second) => first - second)
      .map((label) => {
        return html(
          "span",
          {},
          html("i", { style: `background: rgb(${data.colours[label]})` }),
          nameOf(label),
        );
      });
  },

  wordsAt(image, x, y) {
    const [column, row] = [x, y].map((value, axis) =>
      Math.floor((value * image.mapSize[axis]) / image.size[axis]),
    );
    if (column < 0 || row < 0 || column >= image.mapSize[0] || row >= image.mapSize[1]) return "";
    const [truth, predicted] = ["truth", "prediction"].map(
      (layer) => this.labelsIn(image, layer)[row * image.mapSize[0] + column],
    );
    return `Label: ${nameOf(truth)}. Prediction: ${nameOf(predicted)}.`;
  },
};

const imageTask = {
  marks: (image) => image.marks,

  caption(image) {
    const [[truth, predicted]] = image.marks;
    if (truth === predicted) return `${nameOf(truth)}: right, with a score of ${image.score}`;
    return `labelled ${nameOf(truth)} (${image.labelScore}), predicted as ${nameOf(predicted)} (${image.score})`;
  },

  thumbnail: (image) => canvasOf(image),
  panes: (image) => [["", canvasOf(image)]],
};

const task = { objects: objectTask, pixels: pixelTask, images: imageTask }[data.unit];

// Return the disputed label and prediction alone.
function shapesOfSuspect(suspect) {
  const boxes = [
    [suspect.predictedBox, "prediction wrong disputed"],
    [suspect.labelBox, "label disputed"],
  ];
  return boxes.filter(([box]) => box).map(([box, classes]) => shapeOf({ box }, classes));
}

function tagOfSuspect(suspect) {
  const [x, y, width] = suspect.labelBox ?? suspect.predictedBox;
  const words = suspect.labelBox ? `annotation ${suspect.annotation}` : "no label here";
  return svg("text", { x: x + width / 2, y, dy: "-0.9em", class: "region" }, words);
}
