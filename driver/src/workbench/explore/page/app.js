// The page as a whole: the list of steps, the history and the keys.

const MOST_ENTRIES = 400;
const byId = (id) => document.getElementById(id);
const view = { selection: null, query: "", matches: null, panes: [], active: null, code: null, source: null, unfolded: new Set() };

const milliseconds = (ms) => (ms < 10 ? ms.toFixed(2) : ms.toFixed(0));
const isFolded = (step) => !step.failed && (!step.changed || step.depth > 0) && !view.unfolded.has(step);
const outermost = steps.filter((step) => step.depth === 0);
const totalTime = (some) => some.reduce((sum, step) => sum + step.ms, 0);

function stepShown() {
  drawSteps();
  if (!view.selection) drawDetails();
}

function select(selection, from) {
  view.selection = selection;
  view.panes.forEach((pane) => (pane === from ? (pane.explainAbsence?.(), pane.draw()) : pane.reveal()));
  drawSteps();
  drawDetails();
}

/** How many of a step's rows match the search, or else the selection. */
function hitsIn(step) {
  const subject = view.matches ?? view.selection;
  if (!subject) return 0;
  subject.hits ??= new Map();
  if (!subject.hits.has(step.rows)) subject.hits.set(step.rows, step.rows.reduce((sum, row) => sum + Boolean(subject.mark(row)), 0));
  return subject.hits.get(step.rows);
}

function stepButton(step, slowest) {
  const hits = hitsIn(step);
  const churn = step.changed && !step.translates ? (step.churn ??= churnOf(step)) : {};
  const bar = span("bar");
  bar.style.width = `${(60 * step.ms) / slowest}px`;
  const classes = {
    step: true, nested: step.depth > 0, unchanged: !step.changed, failed: step.failed, current: view.code?.step === step,
    open: view.panes.some((pane) => pane.step === step),
  };
  const className = Object.keys(classes).filter((name) => classes[name]).join(" ");
  const onclick = (event) => (event.shiftKey ? openPane(step).root.scrollIntoView() : (activate(view.code), view.code.show(step)));
  const counts = hits
    ? [span(view.matches ? "hits search" : "hits", hits)]
    : [churn.added && span("plus", `+${churn.added}`), churn.removed && span("minus", `−${churn.removed}`)].filter(Boolean);
  const time = span("time", milliseconds(step.ms));
  return element("button", { className, onclick, title: step.title }, span("label", step.title), ...counts, time, bar);
}

function drawSteps() {
  const slowest = Math.max(...outermost.map((step) => step.ms), 1e-6);
  const nodes = [element("h3", {}, span("", `${outermost.length} STEPS`), span("", `${milliseconds(totalTime(outermost))} ms`))];
  let folded = [];
  const endFold = () => {
    const run = folded, what = run.some((step) => step.depth > 0) ? "nested" : "unchanged";
    const onclick = () => (run.forEach((step) => view.unfolded.add(step)), drawSteps());
    const title = run.map((step) => step.title).join("\n"), time = span("time", milliseconds(totalTime(run)));
    if (run.length) nodes.push(element("button", { className: "fold", onclick, title }, span("label", `▸ ${run.length} ${what}`), time));
    folded = [];
  };
  steps.forEach((step, at) => {
    if (step.stage !== steps[at - 1]?.stage) endFold(), nodes.push(element("h3", {}, step.stage.toUpperCase()));
    if (folded.length && Boolean(folded[0].depth) !== Boolean(step.depth)) endFold();
    if (isFolded(step) && !view.panes.some((pane) => pane.step === step)) folded.push(step);
    else endFold(), nodes.push(stepButton(step, slowest));
  });
  endFold();
  const list = byId("steps"), focused = [...list.children].indexOf(document.activeElement);
  list.replaceChildren(...nodes);
  nodes[focused]?.focus();
}

function storyLine(step, verb, detail, content, onclick) {
  return element("button", { onclick }, span("", step.title), span(verb, verb), span("type", detail), content);
}

function selectPlace(place) {
  select({ ...selectLine(place.file, place.line), place });
}

function noteLine({ step, place, severity, text }) {
  const onclick = () => places[place] && selectPlace(places[place]);
  return storyLine(steps[step], severity, places[place] ? placeName(places[place]) : "", span("", text), onclick);
}

function entryLine({ op, step, pattern, change, text }) {
  const onclick = () => {
    view.code.against.value = NONE;
    view.code.show(step, step.translates ? "code" : "diff");
    const index = view.code.lines.findIndex((line) => !line.gap && rowOp[line.rows[line.at]] === op);
    if (index >= 0) view.code.moveCursor(index);
  };
  return storyLine(step, change, pattern ? `by ${pattern}` : "", element("code", {}, ...colour(text, SYNTAX.code)), onclick);
}

function drawDetails() {
  const { selection } = view, paragraph = (text) => element("p", {}, text);
  let subject, lines;
  if (selection) {
    const { line, name, row, near, ops } = selection;
    const where = line ? placeName(selection) : "no source line";
    subject = row === undefined ? `History of ${where}` : `History of ${name ?? textOf(row).trim()} · ${where}`;
    if (selection.isArgument) subject = `History of the ops that use ${name}`;
    const story = storyOf(ops);
    lines = [...notes.filter((note) => near.has(note.place)).map(noteLine), ...story.slice(0, MOST_ENTRIES).map(entryLine)];
    if (story.length > MOST_ENTRIES) lines.push(paragraph(`${story.length - MOST_ENTRIES} more; click one value for its own history.`));
    if (!lines.length) lines.push(paragraph("No op was made of this."));
  } else if (view.code) {
    const { step } = view.code;
    const counts = Object.entries(step.counts).map(([name, count]) => `${count} ${name}`);
    subject = [step.title, `${milliseconds(step.ms)} ms`, `${step.rows.length} lines`, ...counts].join(" · ");
    lines = [paragraph("Click a source line or a value to follow it through every step."), ...notes.slice(0, MOST_ENTRIES).map(noteLine)];
  }
  byId("subject").textContent = subject;
  byId("story").replaceChildren(...(lines ?? []));
  byId("story").scrollTop = 0;
}

function revealStep() {
  byId("steps").querySelector(".current")?.scrollIntoView({ block: "nearest" });
}

function moveStep(direction) {
  let at = view.code.step.number + direction;
  while (steps[at] && isFolded(steps[at])) at += direction;
  if (steps[at]) view.code.show(steps[at]);
  revealStep();
}

function movePane(direction) {
  const pane = view.panes[view.panes.indexOf(view.active) + direction];
  if (pane) activate(pane), pane.scroller.focus();
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

const showAs = (mode) => () => view.code.show(view.code.step, view.code.mode === mode ? "code" : mode);
const KEYS = {
  j: () => moveStep(1),
  k: () => moveStep(-1),
  ArrowRight: () => movePane(1),
  ArrowLeft: () => movePane(-1),
  ArrowDown: () => view.active.moveLine(1),
  ArrowUp: () => view.active.moveLine(-1),
  Enter: () => view.active.enter(),
  c: showAs("code"),
  d: showAs("diff"),
  g: showAs("graph"),
  o: () => openPane(view.code.step).root.scrollIntoView(),
  x: () => closePane(view.active),
  l: () => toggle("list"),
  s: toggleSource,
  h: () => toggle("details"),
  "+": () => view.code.graph?.zoomBy(ZOOM.step),
  "=": () => KEYS["+"](),
  "-": () => view.code.graph?.zoomBy(1 / ZOOM.step),
  0: () => view.code.graph?.zoomToFit(),
  "/": () => byId("search").select(),
  n: () => jump(1),
  N: () => jump(-1),
  u: () => ((view.unfolded = new Set(view.unfolded.size ? [] : steps)), drawSteps()),
  t: switchTheme,
  "?": () => byId("help").showModal(),
  Escape: () => (search((byId("search").value = "")), select(null)),
};

// A button or menu keeps the arrows and Enter only for someone who came to it with Tab. Otherwise keys go to the active pane.
let cameByTab = false;
const focusPane = () => view.active.scroller.focus({ preventScroll: true });
document.onpointerdown = () => void (cameByTab = false);
document.onchange = ({ target }) => void (!cameByTab && target.matches("select") && focusPane());
document.onclick = (event) => {
  const isButton = event.composedPath().some((node) => node.localName === "button");
  if (!cameByTab && isButton && !byId("help").open) focusPane();
};
document.onkeydown = (event) => {
  const { key, target } = event;
  cameByTab ||= key === "Tab";
  if (event.ctrlKey || event.metaKey || event.altKey || byId("help").open) return;
  if (target.id === "search" && key === "Enter") return void jump(event.shiftKey ? -1 : 1);
  const isControls = target.id === "search" || (cameByTab && key.length > 1 && target.matches("button, select"));
  if (!Object.hasOwn(KEYS, key) || (isControls && key !== "Escape")) return;
  event.preventDefault();
  cameByTab = false;
  KEYS[key]();
  if (key !== "/" && key !== "?") focusPane();
};
byId("search").oninput = ({ target }) => search(target.value);
byId("theme").onclick = switchTheme;
byId("show-list").onclick = KEYS.l;
byId("show-source").onclick = KEYS.s;
byId("show-details").onclick = KEYS.h;
byId("keys").onclick = KEYS["?"];

document.title = `${data.kernel.name} · Keelback explorer`;
byId("name").textContent = data.kernel.name;
byId("signature").textContent = data.kernel.signature ?? "";
Object.assign(byId("target"), { textContent: data.kernel.target ?? "", hidden: !data.kernel.target });
Object.assign(byId("error"), { textContent: data.error ?? "", hidden: !data.error });

byId("show-source").disabled = !places.length;
addBorders();

/** Opens the source beside the typed IR, and the final code too if each pane then has room. After an error, opens at that. */
function openFirstPanes() {
  const changed = outermost.filter((step) => step.changed), last = changed.at(-1) ?? steps[0];
  const failed = steps.findLast((step) => step.failed) ?? (data.error && steps.at(-1));
  const first = failed || (changed.findLast((step) => step.stage === "typed") ?? steps[0]);
  if (places.length) (view.source = addPane(new SourcePane())).show(places[0].file);
  const pane = openPane(first);
  if (!failed && last !== first && byId("panes").clientWidth >= 3 * ROOMY) openPane(last);
  activate(pane);
  const fault = places[notes.findLast((note) => note.severity === "error")?.place];
  if (fault) selectPlace(fault);
  view.source?.start();
  revealStep();
}

// In a frame this may run before the first layout, when nothing can scroll yet.
if (byId("panes").clientHeight > 0) {
  openFirstPanes();
} else {
  new ResizeObserver((_, observer) => {
    if (byId("panes").clientHeight > 0) observer.disconnect(), openFirstPanes();
  }).observe(byId("panes"));
}
