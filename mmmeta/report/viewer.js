// One image at full size, with zoom and layers.

const MOST_ZOOM = 64;
const ZOOM_STEP = 1.5;
const PAN_STEP = 0.15; // of the window

// Each of `entries` has an `image`, and perhaps the `suspect` in it. `window` is the part that is seen.
const viewer = { entries: [], place: 0, window: [0, 0, 1, 1], pointers: new Map() };

function openViewer(entries, place) {
  viewer.entries = entries;
  if (!history.state?.isViewer) history.pushState({ isViewer: true }, "");
  byId("viewer").showModal();
  showEntry(place);
}

// The open viewer is a step in the browser's history, so Back closes it and Forward opens it again.
function connectHistory() {
  history.replaceState(null, ""); // a page that was loaded again has no viewer to return to
  addEventListener("popstate", () => {
    if (history.state?.isViewer && viewer.entries.length) openViewer(viewer.entries, viewer.place);
    else byId("viewer").close();
  });
  byId("viewer").addEventListener("close", () => {
    if (history.state?.isViewer && !byId("viewer").open) history.back();
  });
}

function showEntry(place) {
  if (place < 0 || place >= viewer.entries.length) return;
  viewer.place = place;
  const { image, suspect } = viewer.entries[place];
  viewer.window = suspect?.window ? [...suspect.window] : [0, 0, ...image.size];
  byId("path").textContent = data.folder + image.file;
  const keys = [suspect?.labelBox && document.querySelector("#suspects .legend span"), ...(byId("legend")?.children ?? [])];
  const legend = keys.filter(Boolean).map((item) => item.cloneNode(true));
  byId("viewer-legend").replaceChildren(...legend, ...(task.legend?.(image) ?? []));
  drawViewer();
}

function drawViewer() {
  const { image, suspect } = viewer.entries[viewer.place];
  const shown = Object.fromEntries(
    ["truth", "prediction", "wrong"].map((name) => [name, byId(`show-${name}`)?.checked]),
  );
  const panes = task.panes(image, shown).map(([title, canvas]) => {
    if (suspect?.closeUp) canvas.firstChild.after(placed(suspect.closeUp, suspect.window));
    if (suspect) canvas.append(...shapesOfSuspect(suspect));
    if (suspect && data.unit === "objects") canvas.append(tagOfSuspect(suspect));
    return html("div", {}, canvas, title ? html("span", {}, title) : "");
  });
  const hadFocus = byId("panes").contains(document.activeElement);
  byId("panes").replaceChildren(...panes);
  if (hadFocus) byId("panes").focus();
  byId("panes").classList.toggle("see-through", Boolean(byId("see-through")?.checked));
  byId("panes").classList.toggle("on-a-suspect", Boolean(suspect));
  byId("caption").textContent =
    `${viewer.place + 1} of ${viewer.entries.length}. ${suspect?.caption ?? task.caption(image)}`;
  byId("pointed").textContent =
    data.unit === "images" ? "" : "Point at the image, or tap it, to read what is there.";
  applyWindow();
}

function applyWindow() {
  for (const canvas of byId("panes").querySelectorAll("svg")) {
    canvas.setAttribute("viewBox", viewer.window.join(" "));
    canvas.style.setProperty("--pixel", 1 / canvas.getScreenCTM().a); // names keep their size on the screen
  }
}

function zoom(
  factor,
  [x, y] = [viewer.window[0] + viewer.window[2] / 2, viewer.window[1] + viewer.window[3] / 2],
) {
  const [left, top, width, height] = viewer.window;
  const longest = Math.max(...viewer.entries[viewer.place].image.size);
  const side = Math.max(width, height);
  const scale = Math.min(Math.max(side / factor, longest / MOST_ZOOM), Math.max(longest, side)) / side;
  viewer.window = [x - (x - left) * scale, y - (y - top) * scale, width * scale, height * scale];
  pan(0, 0);
}

// The window's centre stays inside the image.
function pan(across, down) {
  const size = viewer.entries[viewer.place].image.size;
  [across, down].forEach((distance, axis) => {
    const half = viewer.window[axis + 2] / 2;
    viewer.window[axis] = Math.min(Math.max(viewer.window[axis] + distance, -half), size[axis] - half);
  });
  applyWindow();
}

function showWhole() {
  viewer.window = [0, 0, ...viewer.entries[viewer.place].image.size];
  applyWindow();
}

function pointInImage(event) {
  const canvas = event.target.closest("svg") ?? byId("panes").querySelector("svg");
  const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(canvas.getScreenCTM().inverse());
  return [point.x, point.y];
}

function sayWhatIsPointedAt(event) {
  const shape = event.target.closest(".shape[aria-label]");
  byId("panes").querySelector(".pointed")?.classList.remove("pointed");
  shape?.classList.add("pointed");
  const image = viewer.entries[viewer.place].image;
  const atPoint = event.type === "focusin" ? "" : task.wordsAt?.(image, ...pointInImage(event));
  const words = shape?.getAttribute("aria-label") ?? atPoint;
  if (words) byId("pointed").textContent = words;
}

function bringIntoView({ target }) {
  if (!target.matches(".shape:focus-visible")) return; // a pointer can only reach what is in view
  const { x, y, width, height } = target.getBBox();
  const [left, top, across, down] = viewer.window;
  if (x < left || y < top || x + width > left + across || y + height > top + down)
    pan(x + width / 2 - (left + across / 2), y + height / 2 - (top + down / 2));
}

// One pointer drags, and two pinch.
function followPointer(event) {
  const before = viewer.pointers.get(event.pointerId);
  if (!before) return sayWhatIsPointedAt(event);
  viewer.pointers.set(event.pointerId, event);
  const other = [...viewer.pointers.values()].find((pointer) => pointer.pointerId !== event.pointerId);
  if (other) {
    const distanceFrom = (pointer) =>
      Math.hypot(pointer.clientX - other.clientX, pointer.clientY - other.clientY) || 1;
    return zoom(distanceFrom(event) / distanceFrom(before), pointInImage(other));
  }
  const scale = byId("panes").querySelector("svg").getScreenCTM().a;
  pan((before.clientX - event.clientX) / scale, (before.clientY - event.clientY) / scale);
}

function obeyKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.type === "range") return;
  const arrow = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  if (arrow && event.shiftKey) pan(...arrow.map((sign) => sign * PAN_STEP * viewer.window[2]));
  else if (arrow?.[0]) showEntry(viewer.place + arrow[0]);
  else if (event.key === "+" || event.key === "=") zoom(ZOOM_STEP);
  else if (event.key === "-") zoom(1 / ZOOM_STEP);
  else if (event.key === "0") showWhole();
  else return;
  event.preventDefault();
}

function connectViewer() {
  const panes = byId("panes");
  const actions = {
    previous: () => showEntry(viewer.place - 1),
    next: () => showEntry(viewer.place + 1),
    "zoom-in": () => zoom(ZOOM_STEP),
    "zoom-out": () => zoom(1 / ZOOM_STEP),
    "zoom-whole": showWhole,
    close: () => byId("viewer").close(),
  };
  for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
  for (const box of byId("viewer").querySelectorAll("[type=checkbox]"))
    box.addEventListener("change", drawViewer);
  byId("viewer").addEventListener("keydown", obeyKey);
  panes.addEventListener("focusin", sayWhatIsPointedAt);
  panes.addEventListener("focusin", bringIntoView);
  panes.addEventListener("pointermove", followPointer);
  panes.addEventListener("pointerdown", (event) => {
    viewer.pointers.set(event.pointerId, event);
    sayWhatIsPointedAt(event);
  });
  for (const type of ["pointerup", "pointercancel", "pointerleave"]) {
    panes.addEventListener(type, (event) => viewer.pointers.delete(event.pointerId));
  }
  panes.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      zoom(ZOOM_STEP ** Math.max(-1, Math.min(1, -event.deltaY / 150)), pointInImage(event));
    },
    { passive: false },
  );
  addEventListener("resize", applyWindow);
  connectHistory();
}
