//! `--explain`: what a pattern made of each op that it looked at.

use indexmap::{IndexMap, IndexSet};
use keelback_ir::{Diagnostic, Event, Listener, Loc, Match, Module, Op, Result, Rewriter, Severity, nearest_name};
use keelback_passes::generic::ExtraCanonicalizations;
use keelback_passes::{Instrument, PassRun};

use super::op_line;
use crate::Compiler;

pub(crate) struct Explain {
    /// Names of patterns or passes, and whether there has been anything to say of each.
    asked: IndexMap<String, bool>,
    /// Every pass that has run and every rewrite that was tried.
    seen: IndexSet<String>,
    running: Vec<&'static str>,
    /// For each try under way, the op as it was, if the try is asked about.
    trying: Vec<Option<(Loc, String)>>,
    /// A pattern comes back to an op as its operands change, so only its last word on each is kept.
    verdicts: IndexMap<(String, Op), Diagnostic>,
    /// The verdicts on modules that have been replaced.
    earlier: Vec<Diagnostic>,
    remarks: Vec<Diagnostic>,
}

impl Explain {
    pub(crate) fn new(names: &[String]) -> Explain {
        let asked = names.iter().map(|name| (name.clone(), false)).collect();
        let (seen, running, trying, verdicts, earlier, remarks) = Default::default();
        Explain { asked, seen, running, trying, verdicts, earlier, remarks }
    }

    /// Whether the running pass or the rewrite called `name` is asked about, which is then answered.
    fn answers(&mut self, name: Option<&str>) -> bool {
        let names = [name, self.running.last().copied()];
        let asked = self.asked.iter_mut().filter(|(asked, _)| names.contains(&Some(asked)));
        asked.map(|(_, answered)| *answered = true).count() > 0
    }

    /// What there is to say of the last compilation, in the order of the source.
    pub(crate) fn take_verdicts(&mut self, with_remarks: bool) -> Vec<Diagnostic> {
        let remarks = self.remarks.drain(..).filter(|_| with_remarks);
        let verdicts = self.earlier.drain(..).chain(self.verdicts.drain(..).map(|(_, verdict)| verdict));
        let mut all: Vec<Diagnostic> = verdicts.chain(remarks).collect();
        all.sort_by_cached_key(|it| (it.loc().source().map(|source| source.name().to_owned()), it.loc().span()));
        all.dedup();
        all
    }

    /// A remark for each name of which there was nothing to say, or an error if one names nothing.
    pub(crate) fn silences(&self, compiler: &Compiler) -> Result<Vec<Diagnostic>> {
        let declared = compiler.dialects().dialects().flat_map(|dialect| dialect.patterns);
        let extra = compiler.shared::<ExtraCanonicalizations>().into_iter().flat_map(|extra| &extra.0);
        let patterns: Vec<_> = declared.chain(extra).collect();
        let explain = |name: &String| {
            let why = match patterns.iter().find(|pattern| pattern.name == name) {
                _ if self.seen.contains(name) => "it ran, and found no op of the kind that it rewrites".to_owned(),
                Some(pattern) if self.seen.contains("canonicalize") => {
                    format!("no '{}' was left when 'canonicalize' ran", pattern.root.map_or("op", |root| root.name))
                }
                Some(_) => "it is part of 'canonicalize', which did not run".to_owned(),
                None if name == Rewriter::FOLD => "no op could be folded".to_owned(),
                None if compiler.passes().get(name).is_ok() => "it is not in this pipeline".to_owned(),
                None => {
                    let passes = compiler.passes().iter().map(|step| step.name());
                    let known = patterns.iter().map(|pattern| pattern.name).chain(passes);
                    let hint = match nearest_name(
                        name,
                        self.seen.iter().map(String::as_str).chain(known.map(|it| it as &str)),
                    ) {
                        Some(nearest) => format!("did you mean '{nearest}'?"),
                        None => "explain its pass to see all that was tried".to_owned(),
                    };
                    return Err(Diagnostic::plain(format!("no pattern or pass called '{name}' was tried; {hint}")));
                }
            };
            Ok(Diagnostic::new(Severity::Remark, &Loc::UNKNOWN, format!("'{name}' looked at no op: {why}")))
        };
        self.asked.iter().filter(|(_, answered)| !**answered).map(|(name, _)| explain(name)).collect()
    }
}

impl Instrument for Explain {
    fn before_pass(&mut self, _: &Module, run: &PassRun) {
        self.running.push(run.step.name());
        self.seen.insert(run.step.name().to_owned());
    }

    fn after_pass(&mut self, _: &Module, _: &PassRun) {
        self.running.pop();
    }

    fn after_failure(&mut self, _: &Module, _: &PassRun, _: &Diagnostic) {
        self.running.pop();
    }

    fn diagnostic(&mut self, diagnostic: &Diagnostic) {
        if diagnostic.severity() == Severity::Remark && self.answers(None) {
            self.remarks.push(diagnostic.clone());
        }
    }

    fn listener(&mut self) -> Option<&mut dyn Listener> {
        Some(self)
    }
}

impl Listener for Explain {
    fn notify(&mut self, _: &Module, event: Event) {
        if event == Event::ModuleReplaced {
            self.earlier.extend(self.verdicts.drain(..).map(|(_, verdict)| verdict));
        }
    }

    fn before_rewrite(&mut self, module: &Module, name: &str, op: Op) -> bool {
        if !self.seen.contains(name) {
            self.seen.insert(name.to_owned());
        }
        let before = self.answers(Some(name)).then(|| (module.loc(op).clone(), op_line(module, op)));
        self.trying.push(before);
        true
    }

    fn after_rewrite(&mut self, _: &Module, name: &str, op: Op, outcome: &Match) {
        let Some((loc, text)) = self.trying.pop().flatten() else { return };
        let applied = format!("'{name}' applied");
        let key = (name.to_owned(), op);
        // A pattern that changes an op in place declines when it sees its own work.
        if self.verdicts.get(&key).is_some_and(|earlier| earlier.message() == applied) {
            return;
        }
        let message = outcome.as_ref().map_or_else(|reason| format!("'{name}' declined: {reason}"), |()| applied);
        self.verdicts
            .insert(key, Diagnostic::new(Severity::Remark, &loc, message).with_note(format!("the op: {text}")));
    }
}
