// The blocks of a listing and the edges between them, read from its text.

/** For each language: a block's label, the labels that a line jumps to, and whether a line never falls through. */
const FLOW = {
  mlir: { label: /^\s*(\^[\w$.-]+)/, targets: /(\^[\w$.-]+)/g, ends: /./ },
  ll: { label: /^([\w$.-]+|"[^"]*"):/, targets: /label %([\w$.-]+|"[^"]*")/g, ends: /./ },
  ptx: { label: /^([\w$]+):/, targets: /\bbra(?:\.uni)?\s+([\w$]+)/g, ends: /^\s*(bra|ret|exit|trap)\b/ },
  s: { label: /^([\w.$]+):/, targets: /^\s+(?:j\w+|b(?:\.\w+)?|[ct]bn?z)\s.*?(\.L\w+)/g, ends: /^\s*(jmpq?|retq?|b|ud2)(\s|$)/ },
};
const OPENS_SCF = /^\s*(?:%[^=]*= )?scf\.(if|for|while) .*\{$/;

/** Gathers one function's blocks. Each has a label, the positions of its rows, and successors. */
class Blocks {
  blocks = [];
  /** The `scf` ops that have been opened and not closed, each with its indentation and the block that chooses its way. */
  nest = [];

  constructor(name, at) {
    this.name = name;
    this.open("entry", at);
  }

  open(label, at, ...predecessors) {
    this.blocks.push((this.block = { label, at, body: [], targets: [], successors: [], ends: predecessors.length > 0 }));
    predecessors.filter((block) => !block.exits).forEach((block) => ((block.ends = true), block.successors.push(this.block)));
    return this.block;
  }

  enter(kind, text, at) {
    const head = kind === "if" ? this.block : this.open(kind, at, this.block);
    head.body.push(at);
    this.nest.push({ kind, indent: text.search(/\S/), head, fork: head });
    if (kind !== "while") this.open(kind === "if" ? "then" : "body", at + 1, head);
  }

  /** At the brace that ends a region of the innermost `scf` op. */
  leave(text, at) {
    const op = this.nest.at(-1), last = this.block, second = text.match(/\} (else|do) \{$/)?.[1];
    if (second === "do") return this.open("body", at + 1, (op.fork = last));
    if (second === "else") return (op.then = last), this.open("else", at + 1, op.fork);
    this.nest.pop();
    if (op.kind === "if") return this.open("end if", at + 1, last, op.then ?? op.fork);
    if (!last.exits) last.successors.push(op.head);
    this.open(`end ${op.kind}`, at + 1, op.fork);
  }

  read(flow, text, at) {
    const label = text.match(flow.label)?.[1], kind = flow === FLOW.mlir && text.match(OPENS_SCF)?.[1];
    if (kind) {
      this.enter(kind, text, at);
    } else if (this.nest.length && text.search(/\S/) === this.nest.at(-1).indent && text.trim().startsWith("}")) {
      this.leave(text, at);
    } else if (label && !this.nest.length) {
      if (this.blocks.length === 1 && !this.block.body.length) this.blocks.pop();
      this.open(label, at);
    } else if (!label && /^\s+[^\s{}./#;]/.test(text)) {
      if (this.block.targets.length && flow.ends.source !== ".") this.open("", at);
      this.block.body.push(at);
      this.block.targets.push(...[...text.matchAll(flow.targets)].map((match) => match[1]));
      this.block.ends = flow.ends.test(text);
      this.block.exits ||= /^\s*kern\.raise /.test(text);
    }
  }

  link() {
    const labelled = new Map(this.blocks.map((block) => [block.label, block]));
    this.blocks.forEach((block, at) => {
      block.successors.push(...[...block.targets.map((label) => labelled.get(label)), !block.ends && this.blocks[at + 1]].filter(Boolean));
    });
  }
}

/** The functions of a step, each with a name and blocks. */
function functionsOf({ rows, language }) {
  const flow = FLOW[language] ?? FLOW.s, functions = [];
  rows.forEach((row, at) => {
    const text = textOf(row);
    if (FUNCTION_START.test(text) || (flow === FLOW.s && /^[A-Za-z_][\w.$]*:/.test(text))) {
      functions.push(new Blocks(text.match(/@[\w$.-]+|[\w$.]+(?=[(:])/)?.[0] ?? "", at));
    } else {
      functions.at(-1)?.read(flow, text, at);
    }
  });
  functions.forEach((each) => each.link());
  return functions.filter(({ blocks }) => blocks.some((block) => block.body.length));
}
