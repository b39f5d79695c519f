// The control-flow graph of a listing, drawn in layers.

const GRAPH = { letter: 6.65, line: 14, pad: 7, gap: 22, rise: 34, lane: 9, lanes: 12, columns: 44, lines: 8, detailed: 300 };

const ZOOM = { least: 0.05, readable: 0.75, most: 3, step: 1.25 };

/** Puts each block in the layer after the last of its predecessors, leaving out the edges that close loops. */
function layersOf(blocks) {
  const finished = [], seen = new Set();
  for (const root of blocks.filter((block) => block.body.length || block === blocks[0])) {
    for (const path = seen.has(root) ? [] : [root]; path.length;) {
      seen.add(path.at(-1));
      const next = path.at(-1).successors.findLast((block) => !seen.has(block));
      if (next) path.push(next);
      else finished.push(path.pop());
    }
  }
  const layers = [];
  finished.reverse().forEach((block, order) => Object.assign(block, { order, layer: 0 }));
  for (const block of finished) {
    (layers[block.layer] ??= []).push(block);
    for (const next of block.successors) if (next.order > block.order) next.layer = Math.max(next.layer, block.layer + 1);
    // What follows a loop goes below its body.
    const exits = block.successors.filter((header) => header.order <= block.order).flatMap((header) => header.successors);
    for (const exit of exits) if (exit.order > block.order) exit.layer = Math.max(exit.layer, block.layer + 1);
  }
  return layers;
}

function svgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** `mark` says whether a row is highlighted. Each block's node has the position of its first row. */
function drawGraph(step, mark) {
  const { letter, line, pad, gap, rise, lane, lanes, columns } = GRAPH;
  const functions = functionsOf(step), drawing = svgElement("g", {});
  const shownLines = functions.reduce((sum, { blocks }) => sum + blocks.length, 0) > GRAPH.detailed ? 1 : GRAPH.lines;
  let top = 10, left = 0, right = 0;
  for (const { name, blocks } of functions) {
    drawing.append(svgElement("text", { class: "function", y: top + line, "text-anchor": "middle" }, name));
    top += 2 * line;
    const layers = layersOf(blocks);
    for (const layer of layers) {
      for (const block of layer) {
        const isLit = (at) => mark(step.rows[at]) && !isConstant(step.rows[at]);
        const wanted = [block.body.at(-1), ...block.body.filter(isLit), ...block.body].filter((at) => at !== undefined);
        const shown = [...new Set(wanted)].slice(0, shownLines).sort((a, b) => a - b);
        const clip = (text) => (text.length > columns ? text.slice(0, columns - 1) + "…" : text);
        const hidden = block.body.length - shown.length;
        block.lines = [
          { text: clip(block.label) + (hidden ? `  (${hidden} more)` : ""), kind: "heading" },
          ...shown.map((at) => ({ text: clip(textOf(step.rows[at]).trim().replace(/\s+/g, " ")), kind: isLit(at) ? "lit" : "" })),
        ];
        block.width = Math.max(...block.lines.map(({ text }) => text.length)) * letter + 2 * pad;
        block.height = block.lines.length * line + 2 * pad;
      }
      let x = -layer.reduce((sum, block) => sum + block.width + gap, -gap) / 2;
      layer.reach = -x;
      for (const block of layer) {
        Object.assign(block, { x, y: top });
        x += block.width + gap;
        const texts = block.lines.map(({ text, kind }, at) =>
          svgElement("text", { class: kind, x: block.x + pad, y: top + pad + (at + 0.8) * line }, text));
        const box = svgElement("rect", { x: block.x, y: top, width: block.width, height: block.height, rx: 5 });
        const node = svgElement("g", { class: block.lines.some(({ kind }) => kind === "lit") ? "node near" : "node" }, box, ...texts);
        node.dataset.at = block.at;
        drawing.append(node);
      }
      layer.bottom = top + Math.max(...layer.map((block) => block.height));
      top = layer.bottom + rise;
      [left, right] = [Math.min(left, -layer.reach), Math.max(right, layer.reach)];
    }
    // An edge that skips layers goes round them on the right, and one that goes back on the left.
    const detours = [];
    for (const block of layers.flat()) {
      block.successors.forEach((next, edge, all) => {
        const x = block.x + (block.width * (edge + 1)) / (all.length + 1), y = layers[block.layer].bottom;
        const isBack = next.layer <= block.layer, skips = next.layer !== block.layer + 1;
        const toX = next.x + next.width * (!skips ? 0.5 : isBack ? 0.25 : 0.75);
        let path = `M${x} ${block.y + block.height}V${y}`;
        if (!skips) {
          path += `C${x} ${y + rise / 2} ${toX} ${y + rise / 4} ${toX} ${next.y}`;
        } else {
          const [first, last] = isBack ? [next.layer, block.layer] : [block.layer + 1, next.layer - 1];
          const crossed = detours.filter((other) => other.isBack === isBack && other.first <= last && other.last >= first);
          let number = 0;
          while (number < lanes && crossed.some((other) => other.number === number)) number++;
          detours.push({ isBack, first, last, number });
          const reach = layers.slice(first, last + 1).reduce((most, layer) => Math.max(most, layer.reach), 0);
          const side = (reach + (number + 1.5) * lane) * (isBack ? -1 : 1);
          path += `v${isBack ? 8 : 12}H${side}V${next.y - (isBack ? 12 : 16)}H${toX}V${next.y}`;
          [left, right] = [Math.min(left, side), Math.max(right, side)];
        }
        const kind = all.length === 2 ? ["taken", "other"][edge] : "";
        drawing.append(svgElement("path", { class: `edge ${kind} ${isBack ? "back" : ""}`, d: path, "marker-end": "url(#arrow)" }));
      });
    }
  }
  const tip = svgElement("path", { d: "M0 0L6 3L0 6z" });
  const arrow = svgElement("marker", { id: "arrow", markerWidth: 6, markerHeight: 6, refX: 6, refY: 3, orient: "auto" }, tip);
  const width = right - left + 2 * gap;
  return svgElement("svg", { viewBox: `${left - gap} 0 ${width} ${top}`, role: "img", "aria-label": "Control-flow graph" }, arrow, drawing);
}

/** A graph in a scrolling box, with its zoom and the block that the keys have reached. */
class Graph {
  cursor = NONE;

  /** `visit` is told the position of a block that is chosen. */
  constructor(step, scroller, visit) {
    Object.assign(this, { step, scroller, visit });
  }

  draw() {
    const { scroller } = this, { scrollLeft, scrollTop } = scroller, isNew = !this.svg;
    this.svg = drawGraph(this.step, (row) => view.selection?.mark(row));
    this.nodes = [...this.svg.querySelectorAll(".node")];
    this.nodes[this.cursor]?.classList.add("cursor");
    this.listen();
    scroller.replaceChildren(this.svg);
    this.resize(this.zoom ?? clamp(this.fit().width, ZOOM.readable, 1));
    scroller.scrollTo(isNew ? (scroller.scrollWidth - scroller.clientWidth) / 2 : scrollLeft, isNew ? 0 : scrollTop);
    this.svg.querySelector(".near")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  listen() {
    const { svg, scroller } = this;
    let dragged = 0;
    svg.onpointerdown = () => (dragged = 0);
    svg.onpointermove = ({ buttons, movementX, movementY }) => {
      if (buttons === 1) (dragged += Math.hypot(movementX, movementY)), scroller.scrollBy(-movementX, -movementY);
    };
    svg.onclick = ({ target }) => dragged < 5 && target.closest(".node") && this.visit(Number(target.closest(".node").dataset.at));
  }

  /** The zooms at which its width and its height fill the box. */
  fit() {
    const { width, height } = this.svg.viewBox.baseVal;
    return { width: (this.scroller.clientWidth - 1) / width, height: (this.scroller.clientHeight - 1) / height };
  }

  resize(zoom) {
    this.zoom = clamp(zoom, ZOOM.least, ZOOM.most);
    this.svg.style.width = `${this.svg.viewBox.baseVal.width * this.zoom}px`;
  }

  /** Keeps what is under the pointer, or in the middle, where it is. */
  zoomBy(factor, pointer) {
    const [box, before] = [this.scroller, this.svg].map((node) => node.getBoundingClientRect());
    const [x, y] = pointer ? [pointer.clientX, pointer.clientY] : [box.left + box.width / 2, box.top + box.height / 2];
    this.resize(this.zoom * factor);
    const after = this.svg.getBoundingClientRect(), growth = after.width / before.width;
    this.scroller.scrollBy(after.left + (x - before.left) * growth - x, after.top + (y - before.top) * growth - y);
  }

  zoomToFit() {
    this.resize(Math.min(1, this.fit().width, this.fit().height));
  }

  moveCursor(direction) {
    this.nodes[this.cursor]?.classList.remove("cursor");
    const node = this.nodes[(this.cursor = clamp(this.cursor + direction, 0, this.nodes.length - 1))];
    node?.classList.add("cursor");
    node?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  enter() {
    if (this.nodes[this.cursor]) this.visit(Number(this.nodes[this.cursor].dataset.at));
  }
}
