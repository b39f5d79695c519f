// Patience diff: lines that occur once on each side anchor the rest, so that long listings compare in a moment.

const CONTEXT_LINES = 3;
/** How many lines ahead a changed line's old form is looked for, and the share of its text that the two must have in common. */
const REACH = 12;
const LEAST_LIKENESS = 0.5;
const WORD = /[%@^!#$]?[\w$.]+|\S/g;

/** The longest run of pairs, already in order of their first number, whose second numbers rise. */
function longestRise(pairs) {
  const tails = [], previous = [];
  pairs.forEach(([, value], at) => {
    let low = 0, high = tails.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (pairs[tails[middle]][1] < value) low = middle + 1;
      else high = middle;
    }
    previous[at] = tails[low - 1];
    tails[low] = at;
  });
  const run = [];
  for (let at = tails.at(-1); at !== undefined; at = previous[at]) run.push(pairs[at]);
  return run.reverse();
}

/** For each new row, the position of the old row with the same text, or NONE. */
function matchRows(oldRows, newRows) {
  const [a, b] = [oldRows, newRows].map((rows) => rows.map((row) => rowText[row]));
  const partner = new Int32Array(b.length).fill(NONE);
  const waiting = [[0, a.length, 0, b.length]];
  while (waiting.length) {
    let [aStart, aEnd, bStart, bEnd] = waiting.pop();
    while (aStart < aEnd && bStart < bEnd && a[aStart] === b[bStart]) partner[bStart++] = aStart++;
    while (aStart < aEnd && bStart < bEnd && a[aEnd - 1] === b[bEnd - 1]) partner[--bEnd] = --aEnd;
    const unique = (side, start, end) => {
      const found = new Map();
      for (let at = start; at < end; at++) found.set(side[at], found.has(side[at]) ? NONE : at);
      return found;
    };
    const inB = unique(b, bStart, bEnd);
    const pairs = [...unique(a, aStart, aEnd)].map(([text, at]) => [at, inB.get(text) ?? NONE]);
    const anchors = longestRise(pairs.filter((pair) => !pair.includes(NONE)));
    for (const [inOld, inNew] of anchors) {
      partner[inNew] = inOld;
      waiting.push([aStart, inOld, bStart, inNew]);
      [aStart, bStart] = [inOld + 1, inNew + 1];
    }
    if (anchors.length) waiting.push([aStart, aEnd, bStart, bEnd]);
  }
  return partner;
}

/** Lines to show: each is `{rows, at}` with a `kind` and its `hunk` if it differs, or a `gap` that holds the lines that it hides. */
function diffLines(oldRows, newRows) {
  const partner = matchRows(oldRows, newRows), lines = [];
  let equal = [], oldAt = 0, newAt = 0;
  const append = (more) => more.forEach((line) => lines.push(line));
  const flush = (isLast) => {
    const [head, tail] = [lines.length ? CONTEXT_LINES : 0, isLast ? 0 : CONTEXT_LINES];
    const end = equal.length - tail;
    append(end > head + 1 ? [...equal.slice(0, head), { gap: equal.slice(head, end) }, ...equal.slice(end)] : equal);
    equal = [];
  };
  for (let at = 0; at <= newRows.length; at++) {
    const match = at < newRows.length ? partner[at] : oldRows.length;
    if (match === NONE) continue;
    if (oldAt < match || newAt < at) flush(false);
    const hunk = { removed: [], added: [] };
    while (oldAt < match) hunk.removed.push({ rows: oldRows, at: oldAt++, kind: "removed", hunk });
    while (newAt < at) hunk.added.push({ rows: newRows, at: newAt++, kind: "added", hunk });
    append(hunk.removed), append(hunk.added);
    if (at < newRows.length) equal.push({ rows: newRows, at });
    oldAt++, newAt++;
  }
  flush(true);
  return lines;
}

/** How many lines a step's diff has of each kind. */
function churnOf(step) {
  const kept = matchRows(step.base, step.rows).filter((partner) => partner !== NONE).length;
  return { added: step.rows.length - kept, removed: step.base.length - kept };
}

/** For each of two lines, the words outside their longest common subsequence, as marks. Also the share that is common. */
function compareWords(first, second) {
  const [a, b] = [first, second].map((line) => (line.words ??= [...textOf(line.rows[line.at]).matchAll(WORD)]));
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = a[i][0] === b[j][0] ? common[i + 1][j + 1] + a[i][0].length : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const marks = [[], []], mark = (word) => [word.index, word.index + word[0].length, "edit"];
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    if (a[i] && a[i][0] === b[j]?.[0]) i++, j++;
    else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) marks[0].push(mark(a[i++]));
    else marks[1].push(mark(b[j++]));
  }
  return { marks, likeness: (2 * common[0][0]) / [...a, ...b].reduce((sum, [word]) => sum + word.length, 0) };
}

/** Pairs each added line with the removed one of the same op, or else with a similar one, and notes what differs. */
function pairLines({ removed, added }) {
  const opOf = (line) => rowOp[line.rows[line.at]], ofOp = new Map(removed.map((line, at) => [opOf(line), at]));
  const kept = new Set(added.map(opOf));
  let next = 0;
  for (const line of added) {
    const same = opOf(line) === NONE ? undefined : ofOp.get(opOf(line));
    const isFree = (at) => removed[at] && !removed[at].edits && (opOf(removed[at]) === NONE || !kept.has(opOf(removed[at])));
    const nearby = () => Array.from({ length: REACH }, (_, distance) => next + distance).filter(isFree);
    const tried = (same === undefined ? nearby() : [same]).map((at) => ({ at, ...compareWords(removed[at], line) }));
    const best = tried.sort((a, b) => b.likeness - a.likeness)[0];
    if (!best || (same === undefined && best.likeness < LEAST_LIKENESS)) continue;
    [removed[best.at].edits, line.edits] = best.marks;
    next = best.at + 1;
  }
}

/** The marks for the words in which a line of a diff differs from its other form. */
function editsOf(line) {
  if (line.hunk && !line.hunk.isPaired) (line.hunk.isPaired = true), pairLines(line.hunk);
  return line.edits ?? [];
}
