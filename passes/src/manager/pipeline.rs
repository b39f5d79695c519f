//! Pipelines, their text, and the registry that gives meaning to the names in it.

use std::fmt;

use indexmap::IndexMap;
use keelback_ir::text::MAX_NESTING;
use keelback_ir::{Diagnostic, Registry, Result, Traits, builtin, nearest_name};

use super::{Anchor, OptionInfo, Step};

/// Passes in order. It displays as `--pass-pipeline` takes it.
#[derive(Clone, Default)]
pub struct Pipeline(Vec<PipelineItem>);

#[derive(Clone)]
pub(super) enum PipelineItem {
    Pass(Step),
    /// A pipeline for each op of that name directly inside; `any` stands for every isolated op.
    Nested(String, Pipeline),
}

impl Pipeline {
    pub(super) fn items(&self) -> &[PipelineItem] {
        &self.0
    }

    pub fn push(&mut self, step: impl Into<Step>) {
        self.0.push(PipelineItem::Pass(step.into()));
    }

    fn push_nested(&mut self, anchor: &str, nested: Pipeline) {
        self.0.push(PipelineItem::Nested(anchor.to_owned(), nested));
    }

    /// Another tool's pass takes the whole module, so it is lifted out, and works on all the anchors at once.
    fn push_for_each(&mut self, anchor: &str, nested: Pipeline) {
        let mut own = Pipeline::default();
        for item in nested.0 {
            match item {
                PipelineItem::Pass(step) if is_foreign(&step) => {
                    if !own.0.is_empty() {
                        self.push_nested(anchor, std::mem::take(&mut own));
                    }
                    self.push(step);
                }
                item => own.0.push(item),
            }
        }
        if !own.0.is_empty() {
            self.push_nested(anchor, own);
        }
    }

    pub fn append(&mut self, other: Pipeline) {
        self.0.extend(other.0);
    }

    /// Leaves out the options that are as in `defaults`.
    fn write(&self, f: &mut fmt::Formatter, anchor: &str, defaults: Option<&PassRegistry>) -> fmt::Result {
        write!(f, "{anchor}(")?;
        for (position, item) in self.0.iter().enumerate() {
            f.write_str(if position == 0 { "" } else { "," })?;
            match item {
                PipelineItem::Pass(step) => step.write(f, defaults.and_then(|known| known.0.get(step.name())))?,
                PipelineItem::Nested(anchor, nested) => nested.write(f, anchor, defaults)?,
            }
        }
        f.write_str(")")
    }
}

impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write(f, builtin::MODULE.name, None)
    }
}

impl FromIterator<Step> for Pipeline {
    fn from_iter<I: IntoIterator<Item = Step>>(steps: I) -> Pipeline {
        Pipeline(steps.into_iter().map(PipelineItem::Pass).collect())
    }
}

/// Passes by name, each with its default options.
#[derive(Clone, Default)]
pub struct PassRegistry(IndexMap<&'static str, Step>);

impl FromIterator<Step> for PassRegistry {
    fn from_iter<I: IntoIterator<Item = Step>>(steps: I) -> PassRegistry {
        PassRegistry(steps.into_iter().map(|step| (step.name(), step)).collect())
    }
}

impl PassRegistry {
    /// Adds a pass, in place of any other of its name.
    pub fn add(&mut self, step: Step) {
        self.0.insert(step.name(), step);
    }

    /// In order of registration.
    pub fn iter(&self) -> impl Iterator<Item = &Step> {
        self.0.values()
    }

    pub fn get(&self, name: &str) -> Result<&Step> {
        self.0.get(name).ok_or_else(|| {
            Diagnostic::plain(match nearest_name(name, self.0.keys().copied()) {
                Some(nearest) => format!("unknown pass '{name}'; did you mean '{nearest}'?"),
                None => format!("unknown pass '{name}'; the `passes` command lists them"),
            })
        })
    }

    /// The pass called `name`, with `options` such as `a=1 b={two words} c`. A bare name stands for `name=true`.
    pub fn step(&self, name: &str, options: &str) -> Result<Step> {
        let step = self.get(name)?.clone();
        if is_foreign(&step) {
            return step.with_option("", options.trim_start()).map_err(Diagnostic::plain);
        }
        with_options(step, split_options(options)?)
    }

    /// As [`PassRegistry::step`]. `inline` also takes the options of MLIR's, which name passes to run after it.
    pub fn steps(&self, name: &str, options: &str, ops: &Registry) -> Result<Pipeline> {
        self.steps_at(name, options, ops, 0)
    }

    fn steps_at(&self, name: &str, options: &str, ops: &Registry, depth: usize) -> Result<Pipeline> {
        if name != "inline" {
            return Ok(Pipeline::from_iter([self.step(name, options)?]));
        }
        let (mut own, mut later, mut inlines) = (vec![], Pipeline::default(), true);
        for (option, value) in split_options(options)? {
            match option {
                "default-pipeline" if value.trim().is_empty() => {}
                "default-pipeline" => later.append(self.whole(&format!("func.func({value})"), ops, depth + 1)?),
                "op-pipelines" => later.append(self.whole(value, ops, depth + 1)?),
                // Ours needs one round, as it decides from the callees up.
                "max-iterations" if value.parse::<u32>().is_ok() => {}
                // MLIR writes "no threshold" as the largest number.
                "inlining-threshold" if ["-1", "4294967295", "0"].contains(&value) => inlines = value != "0",
                "inlining-threshold" => {
                    return Err(Diagnostic::plain("'inline' takes a 'limit' in ops, and no threshold in percent"));
                }
                _ => own.push((option, value)),
            }
        }
        let inline = with_options(self.get(name)?.clone(), own)?;
        let mut pipeline = Pipeline::from_iter(inlines.then_some(inline));
        pipeline.append(later);
        Ok(pipeline)
    }

    /// The pipeline's text without the options that have their default values, as other tools may lack those.
    pub fn shortest_text(&self, pipeline: &Pipeline) -> String {
        fmt::from_fn(|f| pipeline.write(f, builtin::MODULE.name, Some(self))).to_string()
    }

    /// Reads `builtin.module(inline{limit=9},func.func(cse))`. The outermost `builtin.module` may be left out.
    pub fn parse(&self, text: &str, ops: &Registry) -> Result<Pipeline> {
        self.whole(text, ops, 0)
    }

    fn whole(&self, text: &str, ops: &Registry, depth: usize) -> Result<Pipeline> {
        let mut rest = text;
        let pipeline = self.items(&mut rest, ops, false, depth)?;
        if !rest.trim().is_empty() {
            return Err(expected("','", rest));
        }
        Ok(match &pipeline.0[..] {
            [PipelineItem::Nested(anchor, inner)] if anchor == builtin::MODULE.name || anchor == "any" => inner.clone(),
            _ => pipeline,
        })
    }

    fn items(&self, rest: &mut &str, ops: &Registry, in_function: bool, depth: usize) -> Result<Pipeline> {
        if depth > MAX_NESTING {
            return Err(Diagnostic::plain(format!("the pass pipeline nests more than {MAX_NESTING} levels deep")));
        }
        let mut pipeline = Pipeline::default();
        if rest.trim_start().starts_with(')') || rest.trim().is_empty() {
            return Ok(pipeline);
        }
        let mut first = true;
        while std::mem::take(&mut first) || eat(rest, ',') {
            *rest = rest.trim_start();
            let name = take_until(rest, |letter| "(){},".contains(letter) || letter.is_whitespace());
            if name.is_empty() {
                return Err(expected("the name of a pass", rest));
            }
            if eat(rest, '(') {
                let is_function = is_function_anchor(name, ops)?;
                let nested = self.items(rest, ops, is_function, depth + 1)?;
                eat(rest, ')').then_some(()).ok_or_else(|| expected("',' or ')'", rest))?;
                if name != builtin::MODULE.name && (name != "any" || depth > 0) {
                    pipeline.push_for_each(name, nested);
                } else {
                    pipeline.push_nested(name, nested);
                }
                continue;
            }
            let steps = self.steps_at(name, if rest.starts_with('{') { braced(rest)? } else { "" }, ops, depth)?;
            let step = self.get(name)?;
            if in_function && step.info().anchor == Anchor::Module && !is_foreign(step) {
                return Err(Diagnostic::plain(format!(
                    "pass '{name}' runs on a module, so it cannot be nested in a function"
                )));
            }
            pipeline.append(steps);
        }
        Ok(pipeline)
    }
}

/// The names and values in `a=1 b={two words} c`.
fn split_options(text: &str) -> Result<Vec<(&str, &str)>> {
    let (mut rest, mut options) = (text.trim_start(), vec![]);
    while !rest.is_empty() {
        let option = take_until(&mut rest, |letter| letter == '=' || letter.is_whitespace());
        let value = match () {
            _ if !eat_adjacent(&mut rest, '=') => "true",
            _ if rest.starts_with('{') => braced(&mut rest)?,
            _ if let Some(quote) = ['"', '\''].into_iter().find(|&quote| eat_adjacent(&mut rest, quote)) => {
                let value = take_until(&mut rest, |letter| letter == quote);
                eat_adjacent(&mut rest, quote).then_some(value).ok_or_else(|| expected("a closing quote", rest))?
            }
            _ => {
                // A pipeline that is a value has spaces between the options of its own passes.
                let mut open = 0;
                take_until(&mut rest, |letter| {
                    open += i32::from("({".contains(letter)) - i32::from(")}".contains(letter));
                    letter.is_whitespace() && open <= 0
                })
            }
        };
        options.push((option, value));
        rest = rest.trim_start();
    }
    Ok(options)
}

fn with_options(step: Step, options: Vec<(&str, &str)>) -> Result<Step> {
    options
        .into_iter()
        .try_fold(step, |step, (option, value)| step.with_option(option, value))
        .map_err(Diagnostic::plain)
}

fn is_foreign(step: &Step) -> bool {
    step.info().options.iter().any(OptionInfo::is_passed_on)
}

fn is_function_anchor(name: &str, ops: &Registry) -> Result<bool> {
    match ops.op(name) {
        _ if name == "any" => Ok(false),
        Some(def) if def.has(Traits::ISOLATED) => Ok(def.has(Traits::FUNCTION)),
        _ => {
            let all = ops.dialects().flat_map(|dialect| dialect.ops);
            let anchors: Vec<_> = all.filter(|def| def.has(Traits::ISOLATED)).map(|def| def.name).collect();
            Err(Diagnostic::plain(format!("a pipeline cannot be nested in '{name}', only in {}", anchors.join(", "))))
        }
    }
}

fn expected(what: &str, rest: &str) -> Diagnostic {
    let place = if rest.trim().is_empty() { "at the end".to_owned() } else { format!("before '{}'", rest.trim()) };
    Diagnostic::plain(format!("the pass pipeline needs {what} {place}"))
}

fn take_until<'t>(rest: &mut &'t str, ends: impl FnMut(char) -> bool) -> &'t str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
    taken
}

fn eat_adjacent(rest: &mut &str, sign: char) -> bool {
    rest.strip_prefix(sign).map(|after| *rest = after).is_some()
}

fn eat(rest: &mut &str, sign: char) -> bool {
    *rest = rest.trim_start();
    eat_adjacent(rest, sign)
}

/// The text inside the braces that `rest` starts with.
fn braced<'t>(rest: &mut &'t str) -> Result<&'t str> {
    let mut open = 0;
    let end = rest.find(|letter| {
        open += i32::from(letter == '{') - i32::from(letter == '}');
        open == 0
    });
    let end = end.ok_or_else(|| expected("'}'", ""))?;
    let inside = &rest[1..end];
    *rest = &rest[end + 1..];
    Ok(inside)
}
