// Patience diff: lines that occur once on each side anchor the rest, so that long listings compare in a moment.

const CONTEXT_LINES = 3;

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

/** Lines to show: each is `{rows, at}` with a `kind` if it differs, or a `gap` that holds the lines that it hides. */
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
    while (oldAt < match) lines.push({ rows: oldRows, at: oldAt++, kind: "removed" });
    while (newAt < at) lines.push({ rows: newRows, at: newAt++, kind: "added" });
    if (at < newRows.length) equal.push({ rows: newRows, at });
    oldAt++, newAt++;
  }
  flush(true);
  return lines;
}

/** How many lines a step added and removed, apart from those that it moved. */
function churnOf(step) {
  const balance = new Map();
  for (const [rows, sign] of [[step.rows, 1], [step.base, -1]]) {
    for (const row of rows) balance.set(rowText[row], (balance.get(rowText[row]) ?? 0) + sign);
  }
  const churn = { added: 0, removed: 0 };
  for (const count of balance.values()) churn[count > 0 ? "added" : "removed"] += Math.abs(count);
  return churn;
}

