// Searching all steps.

function searchMarks(text) {
  const marks = [], lower = text.toLowerCase();
  for (let at = view.query ? lower.indexOf(view.query) : -1; at >= 0; at = lower.indexOf(view.query, at + view.query.length)) {
    marks.push([at, at + view.query.length, "match"]);
  }
  return marks;
}

const stepsWithMatch = () => steps.filter((step) => step.changed && !isFolded(step) && hitsIn(step));

/** The next or previous step that has a match, going round at the ends. */
function stepOnwards(direction) {
  const found = stepsWithMatch(), from = view.code.step.number;
  return direction > 0 ? found.find((step) => step.number > from) ?? found[0] : found.findLast((step) => step.number < from) ?? found.at(-1);
}

function showMatches(step) {
  activate(view.code);
  view.code.show(step, "code");
  revealStep();
}

function reportMatches() {
  const count = view.query ? stepsWithMatch().length : 0, matches = count ? view.code.matches() : [];
  const position = matches.indexOf(view.code.cursor) + 1;
  const here = position ? `${position} of ${matches.length} here, ` : "";
  byId("found").textContent = view.query ? `${here}in ${count} ${count === 1 ? "step" : "steps"}` : "";
}

/** Marks the matches, and scrolls each pane to its first. If the pane of code has none, it goes on to a step that does. */
function search(query) {
  view.query = query.toLowerCase();
  const matching = query ? texts.map((text) => text.toLowerCase().includes(view.query)) : null;
  view.matches = matching && { mark: (row) => matching[rowText[row]] };
  const step = query && !view.code.matches().length && (hitsIn(view.code.step) ? view.code.step : stepOnwards(1));
  if (step) showMatches(step);
  for (const pane of view.panes) {
    if (query) pane.cursor = NONE;
    pane.scrollTo(pane.matches()[0] ?? NONE);
  }
  drawSteps();
  reportMatches();
}

/** Goes to the next or previous match, in this step or a further one. Without a search, to a change or a highlighted line. */
function jump(direction) {
  const step = view.query && stepOnwards(direction);
  if (!step) {
    const pane = view.query && view.panes.includes(view.source) ? view.source : view.active;
    return pane.jump(direction) || ((pane.cursor = NONE), pane.jump(direction));
  }
  activate(view.code);
  if (!view.code.jump(direction)) showMatches(step), view.code.jump(direction);
  reportMatches();
}
