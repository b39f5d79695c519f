//! Decisions that a pass leaves to measurement.

use std::fmt::Debug;

use keelback_analysis::Facts;
use keelback_ir::{Declined, Module, Op};

use super::Context;

const OFF: &str = "off";

/// A point at which a pass had several ways to go on. The launcher compiles some of the others, and times them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision {
    pub name: String,
    /// What [`Facts::choices`] may say of it. The first is taken if they say nothing.
    pub options: Vec<String>,
}

impl Decision {
    pub fn new(name: impl Into<String>, options: Vec<String>) -> Decision {
        Decision { name: name.into(), options }
    }
}

impl Context<'_> {
    /// `usual`, unless the function's [facts](Facts::choices) ask for one of the `others` by its `Debug` text. All must
    /// give the same results. A hot kernel is compiled with the others too, in their order, and keeps the fastest.
    pub fn choose<T: Debug>(
        &mut self,
        (module, function): (&Module, Op),
        decision: &str,
        usual: T,
        others: impl IntoIterator<Item = T>,
    ) -> T {
        self.pick((module, function), decision, [usual].into_iter().chain(others).map(labelled))
    }

    /// As [`Context::choose`], with `off` as the last option: the pass then declines, and leaves the kernel to later ones.
    pub fn choose_or_decline<T: Debug>(
        &mut self,
        (module, function): (&Module, Op),
        decision: &str,
        usual: T,
        others: impl IntoIterator<Item = T>,
    ) -> Result<T, Declined> {
        let options = [usual].into_iter().chain(others).map(labelled).map(|(label, option)| (label, Some(option)));
        let chosen = self.pick((module, function), decision, options.chain([(OFF.to_owned(), None)]));
        chosen.ok_or_else(|| format!("the choice '{decision}' is {OFF}").into())
    }

    fn pick<T>(&mut self, (module, function): (&Module, Op), name: &str, all: impl Iterator<Item = (String, T)>) -> T {
        let (mut labels, mut options) = (vec![], vec![]);
        for (label, option) in all {
            if !labels.contains(&label) {
                labels.push(label);
                options.push(option);
            }
        }
        let asked = Facts::read(module, function).and_then(|mut facts| facts.choices.remove(name));
        let position = asked.as_ref().and_then(|asked| labels.iter().position(|label| label == asked));
        if let Some(asked) = asked.filter(|_| position.is_none()) {
            let message = format!("the choice '{name}' cannot be \"{asked}\" here; it takes {labels:?}");
            self.warn(module.loc(function), message);
        }
        if labels.len() > 1 && self.decisions.iter().all(|earlier| earlier.name != name) {
            self.decisions.push(Decision::new(name, labels));
        }
        options.swap_remove(position.unwrap_or(0))
    }
}

fn labelled<T: Debug>(option: T) -> (String, T) {
    (format!("{option:?}"), option)
}
