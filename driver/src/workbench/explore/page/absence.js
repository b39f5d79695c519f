// Why what is selected has no line in a step.

const hasPlaces = (step) => (step.hasPlaces ??= step.rows.some((row) => rowPlace[row] !== NONE));

/** The line that now does the work of these ops, if another one does. */
function heirLine(ops, step) {
  const heirs = new Set([...ops].map((op) => heir[op]).filter((op) => op !== NONE && !ops.has(op)));
  const row = step.rows.find((row) => heirs.has(rowOp[row]) && rowPlace[row] !== NONE && !isConstant(row));
  return row === undefined ? null : places[rowPlace[row]];
}

/** A sentence, and the step that it blames; null if the step has lines of the selection. */
function absenceIn(step, selection) {
  const rowsIn = ({ rows }) => rows.filter((row) => selection.mark(row));
  if (!selection.line || rowsIn(step).length) return null;
  const subject = selection.row === undefined ? `Line ${selection.line}` : selection.name ?? "That line";
  const say = (why, cause) => ({ text: `${subject} has no code here: ${why}.`, cause });
  if (step.rows.length && !hasPlaces(step)) return { text: "This step's code does not say which source lines it comes from." };
  const whole = steps.filter((other) => other.isWhole && other.changed);
  const last = whole.findLast((other) => other.number < step.number && rowsIn(other).length);
  if (!last) {
    const first = whole.find((other) => rowsIn(other).length);
    if (!first) return say("no op was made of it. Only the kernel's statements and the functions that it calls are compiled");
    return first.number > step.number ? say(`it first has some after ${first.name}`, first) : say("it lies in another function");
  }
  const cause = whole.find((other) => other.number > last.number);
  if (!cause || cause.number > step.number) return say("it lies in another function");
  const rows = rowsIn(last);
  if (rows.every((row) => isConstant(row) || isJump(row))) {
    const what = rows.some(isConstant) ? "a constant, which is now part of the code that uses it" : "a jump, which is no longer needed";
    return say(`all that was left of it before ${cause.name} was ${what}`, cause);
  }
  if (rowOp[rows[0]] === NONE || cause.language !== "mlir" || !cause.rows.some((row) => rowOp[row] !== NONE)) {
    return say(`${cause.name} removed it, or merged it into the code of other lines`, cause);
  }
  const ops = new Set([...rows].map((row) => rowOp[row])), other = heirLine(ops, cause);
  const pattern = storyOf(ops).findLast((entry) => entry.change === "erased")?.pattern;
  const culprit = pattern && pattern !== cause.name ? `${cause.name}, by ${pattern},` : cause.name;
  return say(other ? `${culprit} found that ${placeName(other)} computes the same` : `${culprit} erased its last op`, cause);
}
