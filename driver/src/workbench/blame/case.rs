//! One launch, what the reference made of it, and how a trial differs.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::Duration;

use keelback_dialects::check::GLOBAL_RACE;
use keelback_ir::text::Separated;
use keelback_ir::{Diagnostic, Result};
use keelback_runtime::cpu::{Death, isolate};

use super::build::{Baseline, Builder, Twist};
use super::compare::{Difference, Output, outputs};
use crate::program::{Argument, Program};
use crate::workbench::Launch;

/// Bytes on each side of an array, so that a near miss reads the same in every run and a stray write is seen.
pub(super) const MARGIN: usize = 4096;
const MARGIN_BYTE: u8 = 0xA5;
/// A trial has never ended once it has taken this many times as long as the reference, and [`LEAST_TIME_LIMIT`].
const TIME_LIMIT_FACTOR: u32 = 10;
const LEAST_TIME_LIMIT: Duration = Duration::from_millis(300);
/// Threads that take turns run so much more slowly again.
const REORDERING_FACTOR: u32 = 10;
/// What a sum in another order, or fastmath, may make of a float.
pub(super) const ROUNDING: f64 = 1e-4;

#[derive(Clone, PartialEq)]
pub(super) enum Ending {
    Finished,
    /// The exception, and its whole report.
    Raised(String, String),
    /// The launch was refused, or the threads deadlocked.
    Failed(String),
    Died(Death),
}

impl Ending {
    fn is_like(&self, other: &Ending) -> bool {
        self == other || matches!((self, other), (Ending::Raised(ours, _), Ending::Raised(theirs, _)) if ours == theirs)
    }

    /// What the kernel does, as the end of a sentence.
    pub(super) fn words(&self, limit: Duration) -> String {
        match self {
            Ending::Finished => "finishes".to_owned(),
            Ending::Raised(_, report) => format!("raises: {report}"),
            Ending::Failed(why) => format!("fails: {why}"),
            Ending::Died(Death::Crashed(how)) => format!("crashes ({how})"),
            Ending::Died(_) => {
                format!("never ends (it was stopped after {:.1} s of processor time)", limit.as_secs_f64())
            }
        }
    }
}

pub(super) struct Run {
    pub(super) ending: Ending,
    pub(super) buffers: Vec<Vec<u8>>,
    printed: String,
    time: Duration,
}

impl Run {
    pub(super) fn of(program: &Program, launch: &Launch, limit: Duration) -> Result<Run> {
        let work = || {
            let mut buffers = launch.buffers.clone();
            let ending = match program.run(launch.config, &launch.arguments, &mut buffers) {
                Ok(None) => vec![],
                Ok(Some(raised)) => {
                    vec![format!("{}({})", raised.class, Separated(&raised.arguments)), raised.to_string()]
                }
                Err(error) => vec![error.to_string()],
            };
            buffers.push(serde_json::Value::from(ending).to_string().into_bytes());
            buffers.concat()
        };
        let child =
            isolate(limit, work).map_err(|error| Diagnostic::plain(format!("cannot run the kernel: {error}")))?;
        let (printed, time) = (String::from_utf8_lossy(&child.printed).into_owned(), child.processor_time);
        let bytes = match child.result {
            Ok(bytes) => bytes,
            Err(death) => return Ok(Run { ending: Ending::Died(death), buffers: vec![], printed, time }),
        };
        let mut rest = &bytes[..];
        let buffers = launch.buffers.iter().filter_map(|it| Some(rest.split_off(..it.len())?.to_vec())).collect();
        let ending = match serde_json::from_slice::<Vec<String>>(rest).as_deref() {
            Ok([]) => Ending::Finished,
            Ok([why]) => Ending::Failed(why.clone()),
            Ok([exception, report]) => Ending::Raised(exception.clone(), report.clone()),
            _ => Ending::Died(Death::Crashed("it wrote over the memory of its process".to_owned())),
        };
        Ok(Run { ending, buffers, printed, time })
    }
}

#[derive(Clone)]
pub(super) enum Symptom {
    DoesNotCompile(Diagnostic),
    /// A check has found something: the lines that say what.
    Fault(Vec<String>),
    /// The lines that say what differs, and whether the order of the threads could not explain it.
    Differs {
        lines: Vec<String>,
        is_certain: bool,
    },
}

impl Symptom {
    pub(super) fn is_certain(&self) -> bool {
        !matches!(self, Symptom::Differs { is_certain: false, .. })
    }
}

/// How a result changes when the threads run in another order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Order {
    Irrelevant,
    Rounds,
    Matters,
}

/// The reference with the checks that it passes.
pub(super) struct CheckedRun {
    pub(super) run: Run,
    /// A race in global memory, which has then been overlooked.
    pub(super) race: Option<String>,
}

impl CheckedRun {
    pub(super) fn of(builder: &Builder, baseline: &Baseline, launch: &Launch, limit: Duration) -> Result<CheckedRun> {
        let run = Run::of(&baseline.checked, launch, limit)?;
        let race = match &run.ending {
            Ending::Raised(exception, report) if exception.contains(GLOBAL_RACE) => {
                report.replacen("RuntimeError: ", "", 1)
            }
            _ => return Ok(CheckedRun { run, race: None }),
        };
        Ok(CheckedRun { run: Run::of(&*baseline.partly_checked(builder)?, launch, limit)?, race: Some(race) })
    }
}

pub(super) struct Case {
    /// With margins around the arrays.
    pub(super) launch: Launch,
    /// How the arguments were chosen.
    pub(super) description: String,
    pub(super) outputs: Vec<(Output, Order)>,
    pub(super) tolerance: f64,
    /// Whether some arrays were made to share memory.
    pub(super) overlaps: bool,
    pub(super) reference: Run,
    /// Unless the reference does not finish with checks.
    checked: Option<CheckedRun>,
    printing_order: Order,
    /// The report of a race in global memory. No value can then be trusted.
    pub(super) race: Option<String>,
    last: RefCell<(Weak<Program>, Option<Symptom>)>,
}

pub(super) fn with_margins(mut launch: Launch) -> Launch {
    for (number, buffer) in launch.buffers.iter_mut().enumerate() {
        if !launch.arguments.contains(&Argument::Address(number)) {
            *buffer = [&[MARGIN_BYTE; MARGIN], &buffer[..], &[MARGIN_BYTE; MARGIN]].concat();
            for argument in &mut launch.arguments {
                if let Argument::Array(array) = argument
                    && array.buffer == number
                {
                    array.offset = array.offset.saturating_add(MARGIN as u64);
                }
            }
        }
    }
    launch
}

impl Case {
    pub(super) fn given(builder: &Builder, baseline: &Baseline, launch: &Launch) -> Result<Case> {
        let (launch, limit) = (with_margins(launch.clone()), builder.inquiry.time_limit);
        let checked = CheckedRun::of(builder, baseline, &launch, limit)?;
        if let Ending::Raised(_, report) = &checked.run.ending
            && Run::of(&baseline.plain, &launch, limit)?.ending == Ending::Finished
        {
            return Err(Diagnostic::plain("cannot judge: the kernel itself is at fault with these arguments")
                .with_note(report)
                .with_note("passes may do anything with such a kernel"));
        }
        Case::new(builder, baseline, launch, checked, "the given arguments".to_owned())
    }

    /// `launch` has margins.
    pub(super) fn new(
        builder: &Builder,
        baseline: &Baseline,
        launch: Launch,
        checked: CheckedRun,
        description: String,
    ) -> Result<Case> {
        let limit = builder.inquiry.time_limit;
        let reference = Run::of(&baseline.plain, &launch, limit)?;
        if matches!(reference.ending, Ending::Failed(_) | Ending::Died(_)) {
            let what = reference.ending.words(limit);
            return Err(Diagnostic::plain(format!("cannot judge: with the required passes alone, the kernel {what}")));
        }
        let tolerance = builder.inquiry.tolerance.unwrap_or(f64::from(baseline.has_fastmath) * ROUNDING);
        let outputs = outputs(&builder.signature.arguments, &builder.parameter_names, &launch.arguments);
        let (printing_order, last) = (Order::Irrelevant, RefCell::new((Rc::downgrade(&baseline.plain), None)));
        let (race, checked) = (checked.race.clone(), (checked.run.ending == Ending::Finished).then_some(checked));
        let mut case = Case {
            launch,
            description,
            outputs: vec![],
            tolerance,
            overlaps: false,
            reference,
            checked,
            printing_order,
            race,
            last,
        };
        case.outputs = outputs.into_iter().map(|output| (output, Order::Irrelevant)).collect();
        for program in &baseline.reordered {
            let other = Run::of(program, &case.launch, case.limit(Twist::None) * REORDERING_FACTOR)?;
            for (output, order) in &mut case.outputs {
                let is_within =
                    |tolerance| output.compare(&case.reference.buffers, &other.buffers, tolerance).is_none();
                *order = (*order).max(match () {
                    _ if !other.ending.is_like(&case.reference.ending) => Order::Matters,
                    _ if is_within(0.0) => Order::Irrelevant,
                    _ if is_within(ROUNDING) => Order::Rounds,
                    _ => Order::Matters,
                });
            }
            if sorted_lines(&other.printed) != sorted_lines(&case.reference.printed) {
                case.printing_order = Order::Matters;
            }
        }
        Ok(case)
    }

    /// The checks that trials must pass, as the reference does.
    pub(super) fn checks(&self) -> Twist {
        match &self.checked {
            None => Twist::None,
            Some(CheckedRun { race: None, .. }) => Twist::Checked,
            Some(_) => Twist::PartlyChecked,
        }
    }

    fn reference(&self, twist: Twist) -> &Run {
        self.checked.as_ref().filter(|_| twist != Twist::None).map_or(&self.reference, |checked| &checked.run)
    }

    pub(super) fn limit(&self, twist: Twist) -> Duration {
        (self.reference(twist).time * TIME_LIMIT_FACTOR).max(LEAST_TIME_LIMIT)
    }

    /// Whether the reference changed or printed anything. If not, there is nothing to compare.
    pub(super) fn shows_anything(&self) -> bool {
        self.reference.buffers != self.launch.buffers || !self.reference.printed.is_empty()
    }

    /// `twist` is the one that the program has.
    pub(super) fn try_on(&self, program: &Rc<Program>, twist: Twist) -> Result<Option<Symptom>> {
        let mut last = self.last.borrow_mut();
        if !last.0.ptr_eq(&Rc::downgrade(program)) {
            let run = Run::of(program, &self.launch, self.limit(twist))?;
            *last = (Rc::downgrade(program), self.contrast(self.reference(twist), &run, twist));
        }
        Ok(last.1.clone())
    }

    pub(super) fn contrast(&self, reference: &Run, run: &Run, twist: Twist) -> Option<Symptom> {
        if !run.ending.is_like(&reference.ending) {
            let [now, before] = [run, reference].map(|run| run.ending.words(self.limit(twist)));
            let lines =
                vec![format!("the kernel {now}"), format!("before, it {before}"), format!("with {}", self.description)];
            return Some(match run.ending {
                Ending::Raised(..) if twist != Twist::None => Symptom::Fault(lines),
                _ => Symptom::Differs { lines, is_certain: true },
            });
        }
        let (mut lines, mut is_certain) = (vec![], false);
        for (output, order) in &self.outputs {
            let tolerance = if *order == Order::Rounds { self.tolerance.max(ROUNDING) } else { self.tolerance };
            if let Some(Difference { count, total, examples, is_rounding }) =
                output.compare(&reference.buffers, &run.buffers, tolerance)
            {
                let how = if is_rounding { ", by rounding only (--tolerance allows for that)" } else { "" };
                lines.push(format!("{}: {count} of {total} values differ{how}", output.name));
                lines.extend(examples.iter().map(|example| format!("  {example}")));
                is_certain |= *order != Order::Matters && self.race.is_none();
            }
            let [before, now] = [reference, run].map(|run| margins(&run.buffers[output.view.buffer]));
            if output.is_array && before != now {
                lines.push(format!("the kernel writes outside {}", output.name));
                is_certain = true;
            }
        }
        let [before, now] = [reference, run].map(|run| sorted_lines(&run.printed));
        if before != now && self.tolerance == 0.0 {
            let at = before.iter().zip(&now).take_while(|(before, now)| before == now).count();
            let [before, now] =
                [before, now].map(|lines| lines.get(at).map_or("nothing".to_owned(), |line| format!("{line:?}")));
            lines.push(format!("the kernel prints {now} in place of {before}"));
            is_certain |= self.printing_order != Order::Matters && self.race.is_none();
        }
        (!lines.is_empty()).then(|| Symptom::Differs {
            lines: [lines, vec![format!("with {}", self.description)]].concat(),
            is_certain,
        })
    }
}

fn margins(buffer: &[u8]) -> Option<(&[u8; MARGIN], &[u8; MARGIN])> {
    buffer.first_chunk().zip(buffer.last_chunk())
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort_unstable();
    lines
}
