use super::*;

const COMPILE_TIME: Duration = Duration::from_millis(200);

fn decision(name: &str, options: &[&str]) -> Decision {
    Decision::new(name, options.iter().map(|&option| option.to_owned()).collect())
}

/// A tile of three sizes, in place of which threads can be merged.
fn tile_or_merge(choices: &Choices) -> Vec<Decision> {
    let is_off = choices.get("tile").is_some_and(|tile| tile == "off");
    let merge = is_off.then(|| decision("merge", &["4", "2"]));
    [decision("tile", &["128", "64", "off"])].into_iter().chain(merge).collect()
}

fn name(entrant: &Entrant) -> String {
    match entrant {
        Entrant::First => FIRST.into(),
        Entrant::Hot(choices) => Vec::from_iter(choices.iter().map(|(name, it)| format!("{name}={it}"))).join(" "),
    }
}

struct Outcome {
    standings: Standings,
    compiled: Vec<String>,
    timed: Vec<String>,
    is_finished: bool,
}

/// Makes 1,000 launches. `time` gets a name and how many launches were timed before, and gives NaN for what cannot run.
fn play(
    (standings, has_first): (Standings, bool),
    decisions: impl Fn(&Choices) -> Vec<Decision>,
    time: impl Fn(&str, usize) -> f32,
) -> Outcome {
    let Entrant::Hot(choices) = standings.leader.clone() else { unreachable!("the first variant needs no trial") };
    let mut tournament = Tournament::new(standings, &decisions(&choices), COMPILE_TIME);
    let (mut compiled, mut timed, mut is_finished) = (vec![], vec![], false);
    for _ in 0..1000 {
        match tournament.next(has_first) {
            Step::Run => {}
            Step::Finish => is_finished = true,
            Step::Compile(choices) => {
                assert_eq!(tournament.next(has_first), Step::Run, "launches go on while it compiles");
                let name = name(&Entrant::Hot(choices.clone()));
                match time(&name, 0).is_nan() {
                    true => tournament.refuse(),
                    false => tournament.enter(&decisions(&choices), COMPILE_TIME),
                }
                compiled.push(name);
            }
            Step::Time => {
                let names: Vec<String> = tournament.heat().map(name).collect();
                tournament.report(&Vec::from_iter(names.iter().zip(timed.len()..).map(|(name, at)| time(name, at))));
                timed.extend(names);
            }
        }
    }
    Outcome { standings: tournament.standings, compiled, timed, is_finished }
}

fn afresh(decisions: impl Fn(&Choices) -> Vec<Decision>, time: impl Fn(&str, usize) -> f32) -> Outcome {
    play((Standings::default(), true), decisions, time)
}

fn times<'a>(table: &'a [(&str, f32)]) -> impl Fn(&str, usize) -> f32 + 'a {
    |name, _| table.iter().find(|(known, _)| *known == name).map_or(1.0, |&(_, time)| time)
}

#[test]
fn a_far_slower_first_variant_runs_once() {
    let outcome = afresh(|_| vec![], times(&[("first", 9.0)]));
    assert_eq!(outcome.timed, ["", "first"]);
    assert!(outcome.is_finished && outcome.compiled.is_empty());
    assert_eq!(name(&outcome.standings.leader), "");
}

#[test]
fn a_hot_variant_that_is_slower_than_the_first_is_dropped() {
    let outcome = afresh(|_| vec![], times(&[("first", 0.9)]));
    assert_eq!(outcome.timed, ["", "first", "first", "", "", "first"]);
    assert_eq!(outcome.standings.leader, Entrant::First);
}

#[test]
fn small_differences_change_nothing() {
    for table in [[("", 1.0), ("first", 0.98)], [("", 0.005), ("first", 0.004)]] {
        assert_eq!(name(&afresh(|_| vec![], times(&table)).standings.leader), "");
    }
}

#[test]
fn work_that_changes_from_launch_to_launch_is_not_taken_for_speed() {
    for growth in [0.5f32, 0.9, 1.1, 2.0] {
        assert_eq!(name(&afresh(tile_or_merge, |_, at| 100.0 * growth.powi(at as i32)).standings.leader), "");
    }
}

#[test]
fn one_cold_launch_is_forgiven() {
    let time = |name: &str, at: usize| if name == "first" && at > 1 { 0.02 } else { 0.03 + 0.01 * at.min(1) as f32 };
    assert_eq!(afresh(|_| vec![], time).standings.leader, Entrant::First);
}

#[test]
fn a_winner_opens_the_decisions_behind_it() {
    let outcome = afresh(tile_or_merge, times(&[("first", 3.0), ("tile=off", 0.8), ("merge=2 tile=off", 0.6)]));
    assert_eq!(outcome.compiled, ["tile=64", "tile=off", "merge=2 tile=off"]);
    assert_eq!(name(&outcome.standings.leader), "merge=2 tile=off");
    assert!(outcome.is_finished);
}

#[test]
fn candidates_also_challenge_a_first_variant_that_leads() {
    let outcome = afresh(tile_or_merge, times(&[("first", 0.8), ("tile=64", 0.5)]));
    assert_eq!(name(&outcome.standings.leader), "tile=64");
}

#[test]
fn a_candidate_that_cannot_run_is_passed_over() {
    let outcome = afresh(tile_or_merge, times(&[("tile=64", f32::NAN), ("tile=off", 0.5)]));
    assert!(!outcome.timed.contains(&"tile=64".into()));
    assert_eq!(name(&outcome.standings.leader), "tile=off");
}

#[test]
fn the_number_of_candidates_is_bounded() {
    let outcome = afresh(|_| vec![decision("rows", &["1", "2", "3", "4", "5", "6", "7", "8", "9"])], times(&[]));
    assert_eq!((outcome.compiled.len(), outcome.is_finished), (MOST_CANDIDATES - 1, true));
}

#[test]
fn a_kernel_that_has_run_little_gets_no_more_candidates() {
    let outcome = afresh(tile_or_merge, |_, _| 0.01);
    assert!(outcome.compiled.is_empty() && !outcome.is_finished);
}

#[test]
fn a_kernel_without_a_first_variant_is_timed_alone() {
    let outcome = play((Standings::default(), false), tile_or_merge, times(&[("tile=64", 0.5)]));
    assert_eq!(outcome.timed[..3], ["", "", "tile=64"]);
    assert_eq!(name(&outcome.standings.leader), "tile=64");
}

#[test]
fn a_later_process_goes_on_where_the_last_one_stopped() {
    let table = [("first", 3.0), ("tile=64", 0.5)];
    let whole = afresh(tile_or_merge, times(&table)).standings;
    assert_eq!(whole.to_string().parse(), Ok(whole.clone()));
    let again = play((whole.clone(), true), tile_or_merge, times(&table));
    assert!(again.is_finished && again.compiled.is_empty() && again.timed.is_empty());

    let mut part = whole.clone();
    part.beaten.pop();
    let rest = play((part, true), tile_or_merge, times(&table));
    assert_eq!((rest.compiled, rest.standings), (vec!["tile=off".to_owned()], whole));
}

#[test]
fn damaged_standings_are_refused() {
    assert!(["", "second", "first\n{choices = 3}"].iter().all(|text| text.parse::<Standings>().is_err()));
}
