// Which panes are open, and how the window is shared between them, the list of steps and the history.

const NARROWEST = 120;
const KEY_STEP = 24;
/** The width that a pane needs for about seventy characters. */
const ROOMY = 540;

/** A border that the pointer or the arrow keys move. `resize` is told by how many pixels, and `reset` of a double click. */
function grip(axis, ariaLabel, resize, reset) {
  const node = element("div", { className: `grip ${axis}`, tabIndex: 0, role: "separator", ariaLabel, ondblclick: reset });
  const [coordinate, side, arrows] =
    axis === "x" ? ["clientX", "left", ["ArrowLeft", "ArrowRight"]] : ["clientY", "top", ["ArrowUp", "ArrowDown"]];
  node.ariaOrientation = axis === "x" ? "vertical" : "horizontal";
  node.onpointerdown = (down) => {
    const offset = (event) => event[coordinate] - node.getBoundingClientRect()[side], held = offset(down);
    down.preventDefault();
    node.setPointerCapture(down.pointerId);
    node.onpointermove = (move) => resize(offset(move) - held);
    node.onlostpointercapture = () => (node.onpointermove = null);
  };
  node.onkeydown = (event) => {
    if (!arrows.includes(event.key)) return;
    event.stopPropagation();
    resize(event.key === arrows[0] ? -KEY_STEP : KEY_STEP);
  };
  return node;
}

const clamp = (number, least, most) => Math.max(least, Math.min(most, number));

/** Moves the border after a pane, at the cost of the next one. */
function widenPane(pane, pixels) {
  const widths = view.panes.map(({ root }) => root.offsetWidth), at = view.panes.indexOf(pane);
  const change = clamp(pixels, NARROWEST - widths[at], widths[at + 1] - NARROWEST);
  widths[at] += change;
  widths[at + 1] -= change;
  view.panes.forEach(({ root }, at) => Object.assign(root.style, { flex: `${widths[at]} 0 0`, minWidth: `${Math.min(widths[at], 320)}px` }));
}

function shareWidth() {
  const isOnlyCode = (pane) => pane instanceof CodePane && view.panes.filter((other) => other instanceof CodePane).length === 1;
  view.panes.forEach((pane) => (pane.root.removeAttribute("style"), (pane.close.disabled = isOnlyCode(pane))));
  byId("show-source").ariaPressed = view.panes.includes(view.source);
}

function activate(pane) {
  if (view.active === pane) return;
  view.active = pane;
  if (pane instanceof CodePane) view.code = pane;
  view.panes.forEach((other) => other.root.classList.toggle("active", other === pane));
  stepShown();
}

function addPane(pane) {
  view.panes[pane instanceof CodePane ? "push" : "unshift"](pane);
  byId("panes")[pane instanceof CodePane ? "append" : "prepend"](pane.root);
  shareWidth();
  return pane;
}

function openPane(step) {
  const pane = addPane(new CodePane());
  pane.show(step);
  activate(pane);
  return pane;
}

function closePane(pane) {
  if (pane.close.disabled) return;
  view.panes = view.panes.filter((other) => other !== pane);
  pane.root.classList.remove("active");
  pane.root.remove();
  shareWidth();
  if (view.code === pane) view.code = view.panes.at(-1);
  if (view.active === pane) activate(view.code);
  drawSteps();
}

function toggleSource() {
  if (view.panes.includes(view.source)) closePane(view.source);
  else if (view.source) addPane(view.source).start();
}

/** Shows or hides the list of steps or the history. */
function toggle(id) {
  byId(`show-${id}`).ariaPressed = !(byId(id).hidden = !byId(id).hidden);
}

function addBorders() {
  const [list, details] = [byId("list"), byId("details")];
  const widen = (pixels) => (list.style.width = `${clamp(list.offsetWidth + pixels, NARROWEST, innerWidth / 2)}px`);
  const lower = (pixels) => (details.style.height = `${clamp(details.offsetHeight - pixels, 48, innerHeight * 0.7)}px`);
  list.append(grip("x", "Width of the steps", widen, () => list.removeAttribute("style")));
  details.append(grip("y", "Height of the history", lower, () => details.removeAttribute("style")));
}
