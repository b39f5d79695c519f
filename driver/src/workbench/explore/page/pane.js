// The panes. Only the lines in view are in the document, so the length of a listing costs nothing.

const LINE_HEIGHT = 18;
const SPARE_LINES = 10;

/** Children that are strings become text nodes: nothing of the user's is ever read as HTML. */
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

const span = (className, ...children) => element("span", { className }, ...children);

const SYNTAX = {
  code: /(?<comment>\/\/.*|; .*)|(?<string>"(?:[^"\\]|\\.)*"|@[\w$.-]+)|(?<value>%[\w$.#-]+)|(?<block>\^[\w$.-]+|\$L\w+)|(?<type>![\w.]+|\b(?:[if]\d+|bf16|ptr|float|double)\b)|(?<word>\b[a-z_]+\.[\w.]+|(?<=^\s+(?:%\S+ = )?)[a-z]\w*)|(?<number>(?<![\w.])-?\d[\w.]*(?:[+-]\d+)?)/g,
  python: /(?<comment>#.*)|(?<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|^\s*@[\w.]+)|(?<word>\b(?:and|as|assert|break|class|continue|def|elif|else|for|from|if|import|in|is|lambda|not|or|pass|raise|return|while|with|None|True|False)\b)|(?<number>\b\d[\w.]*)/g,
};

/** The text in coloured pieces. Each of `marks` is a start, an end and a class. */
function colour(text, syntax, marks = []) {
  const ranges = [...text.matchAll(syntax)].map((match) => {
    const kind = Object.keys(match.groups).find((name) => match.groups[name]);
    return [match.index, match.index + match[0].length, kind, match[0]];
  });
  const all = [...ranges, ...marks];
  const cuts = [...new Set([0, text.length, ...all.flatMap(([start, end]) => [start, end])])].sort((a, b) => a - b);
  return cuts.slice(1).map((end, at) => {
    const over = all.filter((range) => range[0] <= cuts[at] && end <= range[1]), piece = text.slice(cuts[at], end);
    if (!over.length) return piece;
    const node = span(over.map((range) => range[2]).join(" "), piece);
    if (over[0][2] === "value") node.dataset.value = over[0][3];
    return node;
  });
}

/** A scrolling list of lines. A subclass gives each line's `text`, `mark` and `node`, and says what to `follow`. */
class Pane {
  lines = [];
  cursor = NONE;

  constructor(className) {
    this.tools = element("div", { className: "tools" });
    this.window = element("div", { className: "window" });
    this.sheet = element("div", { className: "sheet" }, this.window);
    this.scroller = element("div", { className: "scroller", tabIndex: 0 }, this.sheet);
    this.close = element("button", { title: "Close (x)", ariaLabel: "Close", onclick: () => closePane(this) }, "×");
    const border = grip("x", "Width of the pane", (pixels) => widenPane(this, pixels), shareWidth);
    this.root = element("section", { className: `pane ${className}` }, this.tools, this.scroller, border);
    this.root.onpointerdown = this.scroller.onfocus = () => activate(this);
    this.scroller.onscroll = () => this.slide();
    new ResizeObserver(() => this.slide()).observe(this.scroller);
    this.window.onclick = ({ target }) => {
      const row = target.closest(".row");
      // A drag selects text to copy.
      if (row && getSelection().isCollapsed) this.follow((this.cursor = Number(row.dataset.index)), target.dataset.value);
    };
  }

  setLines(lines) {
    this.lines = lines;
    this.cursor = NONE;
    this.window.replaceChildren();
    const longest = lines.reduce((most, line) => Math.max(most, this.text(line).length), 0);
    Object.assign(this.sheet.style, { height: `${lines.length * LINE_HEIGHT}px`, width: `${longest + 10}ch` });
  }

  draw() {
    const { scrollTop, clientHeight } = this.scroller;
    this.window.replaceChildren();
    this.slide(scrollTop, clientHeight);
  }

  /** Adds the lines that have come into view, and drops those that have left it. */
  slide(scrollTop = this.scroller.scrollTop, height = this.scroller.clientHeight) {
    const first = Math.max(0, Math.floor(scrollTop / LINE_HEIGHT) - SPARE_LINES);
    const end = Math.min(this.lines.length, Math.ceil((scrollTop + height) / LINE_HEIGHT) + SPARE_LINES);
    const indexOf = (node) => Number(node.dataset.index);
    [...this.window.children].filter((node) => indexOf(node) < first || indexOf(node) >= end).forEach((node) => node.remove());
    const kept = this.window.firstChild ? indexOf(this.window.firstChild) : first, count = this.window.children.length;
    const nodes = (from, to) => this.lines.slice(from, to).map((line, at) => {
      const node = this.node(line);
      node.dataset.index = from + at;
      node.classList.toggle("cursor", from + at === this.cursor);
      return node;
    });
    this.window.prepend(...nodes(first, kept));
    this.window.append(...nodes(kept + count, end));
    this.window.style.top = `${first * LINE_HEIGHT}px`;
  }

  scrollTo(index) {
    const { scrollTop, clientHeight } = this.scroller, top = index * LINE_HEIGHT;
    if (index >= 0 && (top < scrollTop || top + 2 * LINE_HEIGHT > scrollTop + clientHeight)) {
      this.scroller.scrollTop = top - clientHeight / 3;
    }
    this.draw();
    this.showSideways(this.window.querySelector(`[data-index="${index}"] :is(.match, .span)`));
  }

  /** Scrolls along the line until the start of a piece of it is well in view. */
  showSideways(piece) {
    if (!piece) return;
    const { scrollLeft, clientWidth } = this.scroller, left = piece.offsetLeft;
    const right = left + Math.min(piece.offsetWidth + 80, clientWidth / 2), gutter = piece.parentNode.firstChild.offsetWidth;
    if (left < scrollLeft + gutter || right > scrollLeft + clientWidth) this.scroller.scrollLeft = right > clientWidth ? left - clientWidth / 3 : 0;
  }

  /** Moves the cursor up or down, starting from the first line in view. */
  moveLine(direction) {
    this.moveCursor(this.cursor === NONE ? Math.ceil(this.scroller.scrollTop / LINE_HEIGHT) : this.cursor + direction);
  }

  enter() {
    if (this.lines[this.cursor]) this.follow(this.cursor);
  }

  /** The indices of the lines that pass the test. */
  where(test) {
    return this.lines.flatMap((line, index) => (test(line) ? [index] : []));
  }

  matches() {
    return view.query ? this.where((line) => this.text(line).toLowerCase().includes(view.query)) : [];
  }

  moveCursor(index) {
    this.scrollTo((this.cursor = Math.max(0, Math.min(this.lines.length - 1, index))));
  }

  /** Scrolls to where most of the highlighted lines fit in view, unless as many are in view already. */
  reveal() {
    const lit = [this.where((line) => this.mark(line) === "kin"), this.where((line) => this.mark(line))].find((some) => some.length) ?? [];
    const { scrollTop, clientHeight } = this.scroller, room = Math.max(1, Math.floor(clientHeight / LINE_HEIGHT) - 2);
    let best = [0, 0];
    for (let first = 0, end = 0; first < lit.length; first++) {
      while (lit[end] < lit[first] + room) end++;
      if (end - first > best[1] - best[0]) best = [first, end];
    }
    const inView = lit.filter((index) => index * LINE_HEIGHT >= scrollTop && (index + 1) * LINE_HEIGHT <= scrollTop + clientHeight);
    if (inView.length < best[1] - best[0]) {
      this.scroller.scrollTop = ((lit[best[0]] + lit[best[1] - 1] + 1) * LINE_HEIGHT - clientHeight) / 2;
    }
    this.draw();
  }

  /** Moves to the next or previous match; without a search, to a change or a highlighted line. False at the end. */
  jump(direction) {
    const wanted = view.query ? this.matches() : this.where((line) => line.kind || this.mark(line));
    const index = direction > 0 ? wanted.find((at) => at > this.cursor) : wanted.findLast((at) => at < this.cursor || this.cursor === NONE);
    if (index !== undefined) this.moveCursor(index);
    return index !== undefined;
  }
}

class SourcePane extends Pane {
  constructor() {
    super("source");
    const options = files.map((file, value) => element("option", { value, title: file.name }, fileName(value)));
    this.chooser = element("select", { ariaLabel: "File", onchange: () => this.show(Number(this.chooser.value)) }, ...options);
    this.tools.append(this.chooser, span("spacer"), this.close);
  }

  show(file) {
    this.file = this.chooser.value = file;
    this.noted = group(notes.length, (note) => (places[notes[note].place]?.file === file ? places[notes[note].place].line : NONE));
    const lines = files[file].text === null ? ["# The text of this file was not found."] : files[file].lines;
    this.setLines(lines.map((text, at) => ({ text, number: at + 1 })));
    this.draw();
  }

  text(line) {
    return line.text;
  }

  mark({ number }) {
    const { file, line, place } = view.selection ?? {};
    if (file === this.file && line === number) return place ? "near" : "kin";
    for (let call = places[place?.caller]; call; call = places[call.caller]) {
      if (call.file === this.file && call.line === number) return "near";
    }
    return "";
  }

  node(line) {
    const marks = searchMarks(line.text), place = view.selection?.place;
    if (place?.file === this.file && place.line === line.number) {
      // Columns count bytes.
      const offset = (column) => new TextDecoder().decode(new TextEncoder().encode(line.text).slice(0, Math.max(0, column - 1))).length;
      marks.push([offset(place.column), place.endLine > place.line ? line.text.length : offset(place.endColumn), "span"]);
    }
    const syntax = files[this.file].name.endsWith(".mlir") ? SYNTAX.code : SYNTAX.python;
    const className = `row ${this.mark(line)} ${this.noted.has(line.number) ? "noted" : ""}`;
    const title = (this.noted.get(line.number) ?? []).map((note) => notes[note].text).join("\n");
    return element("div", { className, title }, span("gutter", line.number), ...colour(line.text, syntax, marks));
  }

  reveal() {
    const { file = this.file, line = 0 } = view.selection ?? {};
    if (file !== this.file) this.show(file);
    if (line) return this.scrollTo(line - 1);
    this.draw();
  }

  /** Scrolls to the selection, or else to the kernel. */
  start() {
    if (!view.selection?.line && places[0].file === this.file) this.scroller.scrollTop = (places[0].line - 3) * LINE_HEIGHT;
    this.reveal();
  }

  follow(index) {
    select(selectLine(this.file, index + 1), this);
  }
}

class CodePane extends Pane {
  mode = "code";

  constructor() {
    super("code");
    const options = () => steps.map((step) => element("option", { value: step.number }, `${step.stage} · ${step.title}`));
    this.chooser = element("select", { ariaLabel: "Step", onchange: () => this.show(steps[this.chooser.value]) }, ...options());
    const before = element("option", { value: NONE }, "the code before this step");
    this.against = element("select", { ariaLabel: "Compare with", onchange: () => this.show(this.step) }, before, ...options());
    this.summary = span("summary");
    this.comparison = element("div", { className: "tools second" }, "against", this.against, span("spacer"), this.summary);
    this.modes = ["Code", "Diff", "Graph"].map((name) =>
      element("button", { onclick: () => this.show(this.step, name.toLowerCase()) }, name));
    const zoom = (text, ariaLabel, key) => element("button", { ariaLabel, title: `${ariaLabel} (${key})`, onclick: () => (activate(this), KEYS[key]()) }, text);
    this.zooms = element("div", { className: "tools second" }, "zoom", zoom("−", "Zoom out", "-"), zoom("+", "Zoom in", "+"), zoom("Fit", "Fit the pane", "0"));
    this.absence = element("p", { className: "absence", role: "status" });
    this.tools.append(this.chooser, span("spacer"), ...this.modes, this.close);
    this.tools.after(this.comparison, this.zooms, this.absence);
    const zoomAtPointer = (event) => {
      if (this.graph && (event.ctrlKey || event.metaKey)) event.preventDefault(), this.graph.zoomBy(ZOOM.step ** clamp(-event.deltaY / 40, -1, 1), event);
    };
    this.scroller.addEventListener("wheel", zoomAtPointer, { passive: false });
  }

  show(step, mode = this.mode) {
    const { scrollTop } = this.scroller, keepsPlace = mode === "code" && this.mode === "code";
    Object.assign(this, { step, mode });
    this.chooser.value = step.number;
    this.modes.forEach((button) => (button.ariaPressed = button.textContent.toLowerCase() === mode));
    this.comparison.hidden = mode !== "diff";
    this.zooms.hidden = mode !== "graph";
    const visit = (at) => (this.show(step, "code"), this.moveCursor(at));
    this.graph = mode === "graph" ? new Graph(step, this.scroller, visit) : null;
    if (mode === "diff") {
      this.setLines(diffLines(steps[this.against.value]?.rows ?? step.base, step.rows));
      const count = (kind) => this.lines.filter((line) => line.kind === kind).length;
      this.summary.replaceChildren(span("plus", `+${count("added")}`), " ", span("minus", `−${count("removed")}`));
    } else {
      this.setLines(mode === "code" ? Array.from(step.rows, (_, at) => ({ rows: step.rows, at })) : []);
    }
    this.scroller.replaceChildren(this.sheet);
    this.scroller.scrollTo(0, keepsPlace ? scrollTop : 0);
    this.reveal();
    stepShown();
  }

  reveal() {
    this.explainAbsence();
    if (this.graph) this.graph.draw();
    else super.reveal();
  }

  explainAbsence() {
    const { text, cause } = (view.selection && absenceIn(this.step, view.selection)) ?? {};
    const onclick = () => ((this.against.value = NONE), this.show(cause, cause.translates ? "code" : "diff"));
    this.absence.replaceChildren(text ?? "", cause ? element("button", { onclick }, `Show ${cause.name}`) : "");
    this.absence.hidden = !text;
  }

  moveLine(direction) {
    if (this.graph) this.graph.moveCursor(direction);
    else super.moveLine(direction);
  }

  enter() {
    if (this.graph) this.graph.enter();
    else super.enter();
  }

  text(line) {
    return line.gap ? "" : textOf(line.rows[line.at]);
  }

  mark(line) {
    return line.gap ? "" : view.selection?.mark(line.rows[line.at]) ?? "";
  }

  node(line) {
    if (line.gap) return element("div", { className: "row gap" }, span("gutter", "⋯"), `${line.gap.length} unchanged lines`);
    const text = this.text(line), pieces = colour(text, SYNTAX.code, [...editsOf(line), ...searchMarks(text)]);
    const { name, language } = view.selection ?? {};
    if (name && (this.step === view.selection.step || (this.mark(line) && language === this.step.language))) {
      pieces.filter((piece) => piece.dataset?.value === name).forEach((piece) => piece.classList.add("chosen"));
    }
    const sign = { added: "+", removed: "−" }[line.kind] ?? line.at + 1;
    return element("div", { className: `row ${line.kind ?? ""} ${this.mark(line)}` }, span("gutter", sign), ...pieces);
  }

  follow(index, name) {
    const { rows, at, gap } = this.lines[index];
    if (gap) {
      this.setLines(this.lines.slice(0, index).concat(gap, this.lines.slice(index + 1)));
      return this.draw();
    }
    const position = name ? definitionOf(rows, at, name) : at, row = rows[position];
    const isArgument = name && this.step.language === "mlir" && declares(textOf(row), name);
    name ??= textOf(row).match(/^\s*(%[\w$.#-]+)/)?.[1];
    const selection = isArgument ? selectArgument(rows, position, name) : selectRow(row, name);
    select({ ...selection, step: this.step, language: this.step.language }, this);
  }
}

