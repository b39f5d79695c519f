// The page as a whole: the list of steps, the history, search and keys.

const MOST_ENTRIES = 400;
const byId = (id) => document.getElementById(id);
const view = { selection: null, query: "", matches: null, panes: [], active: null, code: null, unfolded: new Set() };

const milliseconds = (ms) => (ms < 10 ? ms.toFixed(2) : ms.toFixed(0));
const isFolded = (step) => !step.failed && (!step.changed || step.depth > 0) && !view.unfolded.has(step);
const outermost = steps.filter((step) => step.depth === 0);
const totalTime = (some) => some.reduce((sum, step) => sum + step.ms, 0);

function activate(pane) {
  if (view.active === pane) return;
  view.active = pane;
  if (pane instanceof CodePane) view.code = pane;
  view.panes.forEach((other) => other.root.classList.toggle("active", other === pane));
  stepShown();
}

function addPane(pane) {
  view.panes.push(pane);
  byId("panes").append(pane.root);
  return pane;
}

function openPane(step) {
  const pane = addPane(new CodePane());
  pane.show(step);
  activate(pane);
  return pane;
}

function closePane(pane) {
  const others = view.panes.filter((other) => other !== pane);
  if (!(others.at(-1) instanceof CodePane)) return;
  view.panes = others;
  pane.root.remove();
  activate(others.at(-1));
}

function stepShown() {
  drawSteps();
  if (!view.selection) drawDetails();
}

function select(selection, from) {
  view.selection = selection;
  view.panes.forEach((pane) => (pane === from ? pane.draw() : pane.reveal()));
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

function noteLine({ step, place, severity, text }) {
  const { file, line } = places[place] ?? {};
  const onclick = () => line && select(selectLine(file, line));
  return storyLine(steps[step], severity, line ? `line ${line}` : "", span("", text), onclick);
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
    const { file, line, name, row, near, ops } = selection;
    const where = line ? `${files[file].name.split("/").at(-1)}:${line}` : "no source line";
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

function search(query) {
  view.query = query.toLowerCase();
  const matching = query ? texts.map((text) => text.toLowerCase().includes(view.query)) : null;
  view.matches = matching && { mark: (row) => matching[rowText[row]] };
  const count = steps.filter((step) => step.changed && hitsIn(step)).length;
  byId("found").textContent = query ? `in ${count} ${count === 1 ? "step" : "steps"}` : "";
  drawSteps();
  view.panes.forEach((pane) => pane.draw());
}

/** Goes on to a step that has a match if the active pane has none. */
function jump(direction) {
  if (view.active.jump(direction) || !view.query) return;
  const hasMatch = (step) => step.changed && hitsIn(step);
  const step = steps.slice(view.code.step.number).find(hasMatch) ?? steps.findLast(hasMatch);
  if (step) activate(view.code), view.code.show(step, "code"), view.code.jump(direction);
}

function moveStep(direction) {
  let at = view.code.step.number + direction;
  while (steps[at] && isFolded(steps[at])) at += direction;
  if (steps[at]) view.code.show(steps[at]);
  byId("steps").querySelector(".current")?.scrollIntoView({ block: "nearest" });
}

function movePane(direction) {
  const pane = view.panes[view.panes.indexOf(view.active) + direction];
  if (pane) activate(pane), pane.scroller.focus();
}

function moveLine(direction) {
  const pane = view.active;
  pane.moveCursor(pane.cursor === NONE ? Math.ceil(pane.scroller.scrollTop / LINE_HEIGHT) : pane.cursor + direction);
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
  ArrowDown: () => moveLine(1),
  ArrowUp: () => moveLine(-1),
  Enter: () => view.active.cursor !== NONE && view.active.follow(view.active.cursor),
  c: showAs("code"),
  d: showAs("diff"),
  g: showAs("graph"),
  o: () => openPane(view.code.step).root.scrollIntoView(),
  x: () => closePane(view.code),
  "/": () => byId("search").select(),
  n: () => jump(1),
  N: () => jump(-1),
  u: () => ((view.unfolded = new Set(view.unfolded.size ? [] : steps)), drawSteps()),
  t: switchTheme,
  "?": () => byId("help").showModal(),
  Escape: () => (search((byId("search").value = "")), select(null), view.active.scroller.focus()),
};

document.onkeydown = (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || byId("help").open) return;
  if (target.id === "search" && key === "Enter") return jump(event.shiftKey ? -1 : 1);
  if (key !== "Escape" && (target.matches("input, select") || (key === "Enter" && target.matches("button")))) return;
  if (!Object.hasOwn(KEYS, key)) return;
  event.preventDefault();
  KEYS[key]();
};
byId("search").oninput = ({ target }) => search(target.value);
byId("theme").onclick = switchTheme;
byId("keys").onclick = KEYS["?"];

document.title = `${data.kernel.name} · Keelback explorer`;
byId("name").textContent = data.kernel.name;
byId("signature").textContent = data.kernel.signature ?? "";
byId("target").textContent = data.kernel.target;
Object.assign(byId("error"), { textContent: data.error ?? "", hidden: !data.error });

if (files.length) {
  const source = addPane(new SourcePane());
  source.show(places[0].file);
  const showKernel = () => (source.scroller.scrollTop = (places[0].line - 3) * LINE_HEIGHT);
  showKernel();
  // In a frame this may run before the first layout, when nothing can scroll yet.
  if (source.scroller.clientHeight === 0) {
    new ResizeObserver((_, observer) => {
      if (source.scroller.clientHeight === 0) return;
      observer.disconnect();
      showKernel();
    }).observe(source.scroller);
  }
}
{
  const changed = outermost.filter((step) => step.changed), last = changed.at(-1) ?? steps[0];
  const first = changed.findLast((step) => step.stage === "typed") ?? steps[0];
  const pane = openPane(first);
  if (last !== first && innerWidth > 1250) openPane(last);
  activate(pane);
}
