// The recorded compilation, and the questions that the page asks of it. A row is a text, an op and a place.

const data = JSON.parse(document.getElementById("data").textContent);
const { texts, rowText, rowOp, rowPlace, steps, files, notes } = data;
const NONE = -1;
const CHANGES = ["moved", "changed", "made", "erased"];
const ENTRY_FIELDS = 5;

const places = data.places.map(([file, line, column, endLine, endColumn, caller]) =>
  ({ file, line, column, endLine, endColumn, caller }));
for (const file of files) file.lines = (file.text ?? "").replace(/\n$/, "").split("\n");

const textOf = (row) => texts[rowText[row]];
const fileName = (file) => files[file].name.split("/").at(-1);
const placeName = ({ file, line }) => `${fileName(file)}:${line}`;

/** Constants gather at the top of a function, far from the work of the line that they come from. */
const isConstant = (row) => /= (\w+\.(mlir\.)?(const|constant|poison|undef))\b|^\s*mov\.\w+\s+%\w+, -?\d\w*;/.test(textOf(row));
const isJump = (row) => /^\s*(\w+\.br|br label|bra(\.uni)?|scf\.yield)\b/.test(textOf(row));

function expand(runs) {
  const rows = new Int32Array(runs.reduce((sum, [, count]) => sum + count, 0));
  let at = 0;
  for (const [first, count] of runs) for (let row = first; row < first + count; row++) rows[at++] = row;
  return rows;
}

// Gives each step its rows, and the rows that it started from.
{
  let whole = null;
  steps.forEach((step, number) => {
    const partial = step.baseRuns || step.depth > 0;
    step.number = number;
    step.title = step.function ? `${step.name} @${step.function}` : step.name;
    step.base = step.baseRuns ? expand(step.baseRuns) : whole?.rows ?? new Int32Array();
    step.rows = step.runs ? expand(step.runs) : step.base;
    step.language ||= whole.language;
    const same = (row, at) => rowText[row] === rowText[step.base[at]];
    step.changed = step.rows.length !== step.base.length || !step.rows.every(same);
    step.translates = !whole || whole.language !== step.language;
    step.isWhole = !partial;
    if (!partial) whole = step;
  });
}

function group(count, keyOf) {
  const groups = new Map();
  for (let item = 0; item < count; item++) {
    const key = keyOf(item);
    if (key !== NONE) groups.get(key)?.push(item) ?? groups.set(key, [item]);
  }
  return groups;
}

const { origin, heir, entries } = data.history;
const offspring = group(origin.length, (op) => origin[op]);
const entriesOf = group(entries.length / ENTRY_FIELDS, (entry) => entries[entry * ENTRY_FIELDS]);

function entryAt(number) {
  const [op, step, pattern, change, text] = entries.slice(number * ENTRY_FIELDS, (number + 1) * ENTRY_FIELDS);
  return { op, step: steps[step], pattern: texts[pattern], change: CHANGES[change], text: texts[text] };
}

/** The ops that `op` was made of, that were made of it, and that took over its uses. */
function lineage(op) {
  const later = new Set([op]);
  for (const member of later) {
    for (const next of offspring.get(member) ?? []) later.add(next);
    if (heir[member] !== NONE) later.add(heir[member]);
  }
  for (let elder = origin[op]; elder !== NONE && !later.has(elder); elder = origin[elder]) later.add(elder);
  return later;
}

/** The entries of these ops, oldest first. A change that does not show in the text is left out. */
function storyOf(ops) {
  const numbers = [...ops].flatMap((op) => {
    const textAt = (entry) => entries[entry * ENTRY_FIELDS + 4];
    const isChange = (entry) => CHANGES[entries[entry * ENTRY_FIELDS + 3]] === "changed";
    return (entriesOf.get(op) ?? []).filter((entry, at, all) => !at || !isChange(entry) || textAt(entry) !== textAt(all[at - 1]));
  });
  return numbers.sort((a, b) => a - b).map(entryAt);
}

/** The places that pass the test, or were inlined at one that does. A caller is listed before its callees. */
function placesWhere(test) {
  const found = new Set();
  places.forEach((place, number) => (test(place) || found.has(place.caller)) && found.add(number));
  return found;
}

/**
 * What a click picks out: `kin` rows hold the value itself, and `near` rows come from the same source.
 * MLIR's and LLVM's rows have no op, so their place is all that is known of them.
 */
function selectLine(file, line) {
  const near = placesWhere((place) => place.file === file && place.line === line);
  const ops = new Set(rowOp.filter((op, row) => op !== NONE && near.has(rowPlace[row])));
  return { file, line, near, ops, mark: (row) => (!near.has(rowPlace[row]) ? "" : isConstant(row) ? "near" : "kin") };
}

function selectRow(row, name) {
  const place = places[rowPlace[row]];
  const starts = (other) => place && other.file === place.file && other.line === place.line && other.column === place.column;
  const ends = (other) => other.endLine === place.endLine && other.endColumn === place.endColumn;
  const isPoint = (other) => other.endLine === other.line && other.endColumn === other.column;
  const near = placesWhere((other) => starts(other) && (ends(other) || isPoint(other) || isPoint(place)));
  const sameSource = () => new Set(rowOp.filter((op, other) => op !== NONE && near.has(rowPlace[other])));
  const ops = rowOp[row] === NONE ? sameSource() : lineage(rowOp[row]);
  const mark = (other) => (other === row || ops.has(rowOp[other]) ? "kin" : near.has(rowPlace[other]) ? "near" : "");
  return { file: place?.file, line: place?.line, place, row, name, near, ops, mark };
}

const FUNCTION_START = /^\s*(\w+\.func |define |(\.\w+ )*\.(entry|func) )/;
const DECLARATION = /^\s*(\^|\w+\.func |define )/;

/** Whether the text names `name` as an argument of a block or function, or as what a loop gives to its body. */
function declares(text, name) {
  const given = text.match(/\bscf\.(for|while) .*/)?.[0].match(/%[\w$.#-]+(?= = )/g);
  return Boolean((DECLARATION.test(text) ? text.match(/%[\w$.#-]+/g) : given)?.includes(name));
}

/** No op makes the argument of a block, loop or function, so it is followed through the ops that use it. */
function selectArgument(rows, at, name) {
  const startsFunction = (row) => FUNCTION_START.test(textOf(row));
  const start = Math.max(0, rows.findLastIndex((row, position) => position <= at && startsFunction(row)));
  const end = rows.findIndex((row, position) => position > at && startsFunction(row));
  const mentions = (row) => textOf(row).includes(name) && textOf(row).match(/%[\w$.#-]+/g).includes(name);
  const users = rows.slice(start + 1, end < 0 ? rows.length : end).filter((row) => row !== rows[at] && mentions(row));
  const ops = new Set([...users].flatMap((row) => (rowOp[row] === NONE ? [] : [...lineage(rowOp[row])])));
  const each = [...users].map((row) => places[rowPlace[row]]).filter(Boolean);
  const starts = new Set(each.map(({ file, line, column }) => `${file} ${line} ${column}`));
  const near = placesWhere(({ file, line, column }) => starts.has(`${file} ${line} ${column}`));
  const isNear = (row) => ops.has(rowOp[row]) || (rowOp[row] === NONE && near.has(rowPlace[row]));
  const mark = (row) => (row === rows[at] || (isNear(row) && mentions(row)) ? "kin" : isNear(row) ? "near" : "");
  return { file: each[0]?.file, line: each[0]?.line, place: each[0], row: rows[at], name, isArgument: true, near, ops, mark };
}

/** The position of the row that defines the value `name`, as it is used at position `at`. */
function definitionOf(rows, at, name) {
  const defines = (position) => {
    const text = textOf(rows[position]).trim();
    if (!text.includes(name)) return false;
    const isPtx = text.endsWith(";");
    const defined = isPtx ? text.replace(/^(@|st\.).*|,.*/, "") : text.match(/^%.*? = /)?.[0];
    return declares(text, name) || defined?.match(/%[\w$.#-]+/g)?.includes(name);
  };
  const starts = (position) => FUNCTION_START.test(textOf(rows[position]));
  for (let position = at; position >= 0; position--) {
    if (defines(position)) return position;
    if (starts(position)) break;
  }
  for (let position = at + 1; position < rows.length && !starts(position); position++) {
    if (defines(position)) return position;
  }
  return at;
}

