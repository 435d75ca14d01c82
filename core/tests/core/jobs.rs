//! The records of runs: how ranks add up, what they cost the log, and what is kept.

use std::time::Duration;

use tpucache_core::jobs::{Fate, Job, Phase, Phases, Report, Run, Trace, advice};
use tpucache_core::uplink::{Answer, Ask, Up};
use tpucache_core::{Team, Time};

use crate::world::{World, key, member, nodes, seconds, through_a_snapshot};

fn program(function: &str, number: u64) -> String {
    format!("jit_{function}-{number:064x}")
}

/// A rank that has loaded or compiled these programs, each in a second.
fn report(run: u64, (rank, ranks): (u32, u32), programs: &[(&str, bool)]) -> Report {
    let mut report = Report { job: "job".into(), run, ranks, ..Report::default() };
    report.process.rank = rank;
    let mut spent = [0.0; 6];
    for &(name, compiled) in programs {
        spent[if compiled { Phase::Compiling } else { Phase::Loading } as usize] += 1.0;
        report.age += seconds(1);
        report.process.finished(name, compiled, report.age, Phases::from_seconds(spent));
        report.process.saved += seconds(if compiled { 0 } else { 9 });
        report.used(key(name), compiled);
    }
    report
}

fn file(world: &mut World, reports: impl IntoIterator<Item = Report>) {
    reports.into_iter().for_each(|report| world.say(1, Up::Run(report.into())));
    assert_eq!(world.call(1, Ask::Runs), Some(Answer::Done));
}

fn job(world: &World) -> &Job {
    world.catalog.jobs().get(Team::DEFAULT, "job").unwrap()
}

#[test]
fn a_run_counts_each_program_once_and_has_the_time_of_its_slowest_rank() {
    let mut world = World::with_nodes(1);
    file(&mut world, [report(7, (0, 2), &[("a", false), ("b", false)])]);
    assert_eq!(world.catalog.statistics().totals()[&Team::DEFAULT].saved_ms, 18_000);

    file(&mut world, [report(7, (1, 2), &[("a", false), ("b", true), ("own", true)])]);

    let run = job(&world).latest();
    assert_eq!((run.hits(), run.compiles(), run.slowest.rank), (1, 2, 1));
    assert_eq!(Vec::from_iter(job(&world).keys().map(|it| it.prefix())), ["a", "b", "own"]);
    assert_eq!(
        world.catalog.statistics().totals()[&Team::DEFAULT].saved_ms,
        9_000,
        "the job waited for that rank"
    );
}

#[test]
fn reports_that_are_told_again_to_a_new_leader_change_nothing() {
    let early = report(7, (0, 1), &[("a", false)]);
    let late = report(7, (0, 1), &[("a", false), ("b", true)]);
    let mut world = World::with_nodes(2);
    file(&mut world, [early.clone(), late.clone()]);
    let before = world.catalog.clone();

    world.fail_over(2, 1, nodes([1]));
    world.link(member(1), []);
    file(&mut world, [late, early]);

    assert_eq!(world.catalog, before);
    assert_eq!(through_a_snapshot(&world.catalog), before);
}

#[test]
fn a_thousand_ranks_cost_the_log_little_more_than_one() {
    let cost = |ranks: u32| {
        let (mut world, mut bytes) = (World::with_nodes(1), 0);
        let shared = Vec::from_iter((0..30).map(|number| program("shared", number)));
        for done in [10, 20, 30] {
            for rank in 0..ranks {
                let own = program("own", rank.into());
                let names = [&own].into_iter().chain(&shared[..done]);
                let programs = Vec::from_iter(names.map(|name| (name.as_str(), false)));
                world.say(1, Up::Run(report(7, (rank, ranks), &programs).into()));
            }
            world.pass(seconds(2));
            bytes += world.uncommitted.iter().map(|change| change.weight()).sum::<u64>();
            world.commit();
        }
        (bytes, job(&world).expected().len())
    };

    let ((one, _), (many, expected)) = (cost(1), cost(1024));

    assert!(many < one * 5 / 4, "{many} against {one}");
    assert_eq!(expected, 30, "one host's own programs are not fetched to all");
}

#[test]
fn a_run_that_was_cut_short_hides_nothing_and_a_changed_function_is_not_expected() {
    let [init, old, new, eval] =
        [("init", 0), ("step", 1), ("step", 2), ("eval", 3)].map(|(f, n)| program(f, n));
    let mut world = World::with_nodes(1);
    file(&mut world, [report(1, (0, 1), &[(&init, true), (&old, true), (&eval, true)])]);
    file(&mut world, [report(2, (0, 1), &[(&init, false), (&new, true)])]);
    file(&mut world, [report(3, (0, 1), &[(&init, false)])]);

    assert_eq!(job(&world).expected(), [&key(&init), &key(&new), &key(&eval)]);
}

#[test]
fn old_runs_are_summed_and_one_that_still_reports_is_not_counted_again() {
    let (mut world, run) = (World::with_nodes(1), |id| report(id, (0, 1), &[("a", false)]));
    let first = world.now;
    for id in 0..100 {
        world.now = first + Duration::from_hours(24 * id);
        file(&mut world, [run(id)]);
    }
    file(&mut world, [run(0)]);

    assert_eq!(job(&world).runs().count(), 16);
    assert_eq!(job(&world).totals(Time(0)).saved, seconds(900));
    assert_eq!(job(&world).totals(world.now.before(Duration::from_hours(30 * 24 - 1))).runs, 30);
}

#[test]
fn a_sweep_with_a_name_for_each_trial_does_not_push_out_a_job_that_restarts() {
    let mut world = World::with_nodes(1);
    (0..2).for_each(|id| file(&mut world, [report(id, (0, 1), &[("a", false)])]));
    let mut trial = report(0, (0, 1), &[]);
    (0..30).for_each(|number| trial.used(key(&format!("{number:04000}")), true));

    for number in 0..700 {
        world.now = world.now + seconds(60);
        file(&mut world, [Report { job: format!("trial-{number}"), ..trial.clone() }]);
    }

    let has = |name| world.catalog.jobs().get(Team::DEFAULT, name).is_some();
    assert_eq!(["job", "trial-0", "trial-699"].map(has), [true, false, true]);
}

#[test]
fn a_long_timeline_is_joined_up_and_loses_no_time() {
    let names = Vec::from_iter((0..500).map(|number| number.to_string()));
    let process = report(7, (0, 1), &Vec::from_iter(names.iter().map(|it| (&**it, false)))).process;

    assert_eq!(process.timeline.len(), 48);
    assert_eq!(process.timeline.iter().map(|it| it.programs).sum::<u32>(), 500);
    assert_eq!(process.timeline.iter().map(|it| it.time.total()).sum::<Duration>(), seconds(500));
}

#[test]
fn the_advice_is_about_what_took_the_time() {
    let mut world = World::with_nodes(1);
    file(&mut world, [report(1, (0, 1), &[("a", true)])]);
    assert!(advice(job(&world))[0].starts_with("Compiling took 100% of the time. This was the"));

    file(&mut world, [report(2, (0, 1), &[("a", false)])]);
    let warm = advice(job(&world));
    assert!(warm[0].starts_with("Every program") && warm[1].starts_with("Loading"), "{warm:?}");
}

#[test]
fn a_run_keeps_a_stale_trace_of_any_rank_however_many_others_there_are() {
    let trace = |function: String, fate| Trace {
        function,
        fate,
        reason: String::new(),
        calls: 1,
        time: seconds(2),
    };
    let [mut first, mut last] = [0, 99].map(|rank| report(1, (rank, 100), &[("step", false)]));
    (0..500).for_each(|it| first.traces.add(trace(format!("f{}", it / 2), Fate::Skipped)));
    last.traces.add(trace("step".into(), Fate::Stale));

    let mut run = Run::new(&first, Time(0));
    [&first, &last, &first, &last].into_iter().for_each(|report| run.add(report.clone()));

    let rows = Vec::from_iter(run.traces.iter().map(|it| (&*it.function, it.fate, it.calls)));
    assert_eq!(rows[..2], [("step", Fate::Stale, 1), ("f0", Fate::Skipped, 2)]);
    assert_eq!(rows.len(), 64);
}
