//! The reasons that a miss is given, and what is remembered of misses.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use tpucache_core::access::Grant;
use tpucache_core::catalog::{BlobChanges, Catalog, Change, Command, Image};
use tpucache_core::why::{
    self, About, Class, Evidence, InactiveWorker, Miss, MissReports, RecentMisses,
};
use tpucache_core::{Entry, Key, Notes, Programs, Scope, Team, Time, Uid};

use crate::world::{blob, key, seconds};

const NOW: Time = Time(100_000_000);
const EARLIER: Time = Time(NOW.0 - 3_700_000);

fn step(number: u64) -> Key {
    key(&format!("jit_step-{number:064x}"))
}

/// The usual parts, with these in place of theirs.
fn parts(changes: &[(&str, &str)]) -> Notes {
    let usual = [
        ("program", "p"),
        ("jaxlib", "0.10.2"),
        ("arguments", "count=3\nf32[8,128]=2\nf32[4]=1,3"),
        ("xla_flags", "digest=f\n--xla_a=true"),
        ("options", "digest=o"),
    ];
    usual
        .iter()
        .chain(changes)
        .map(|(name, part)| (format!("key.{name}"), (*part).into()))
        .collect()
}

fn apply(catalog: &mut Catalog, at: Time, command: Command) {
    catalog.apply(&Change::new(None, at, command), &mut BlobChanges::default());
}

fn put(key: Key, uid: u64, notes: Notes, replaces: Vec<Uid>, created: Time) -> Command {
    let programs = Programs::single(blob("program"));
    Command::Put {
        entry: Arc::new(Entry {
            uid: Uid(uid),
            key,
            programs,
            notes: notes.into(),
            created,
            host: None,
        }),
        replaces,
    }
}

/// Entries of `step`, numbered from 1 in the order in which they were stored.
fn catalog_of(entries: impl IntoIterator<Item = Notes>) -> Catalog {
    let mut catalog = Catalog::default();
    for (number, notes) in (1..).zip(entries) {
        let command = put(step(number), number, notes, Vec::new(), Time(number));
        apply(&mut catalog, EARLIER, command);
    }
    catalog
}

fn compile(number: u64, parts: Notes) -> Evidence {
    Evidence { compiles: true, parts: parts.into(), ..Evidence::of_lookup(step(number), NOW) }
}

fn explain(catalog: &Catalog, evidence: Evidence) -> Miss {
    evidence.explain((catalog, &Grant::default()), "job", "node", NOW)
}

fn difference(changes: &[(&str, &str)]) -> String {
    explain(&catalog_of([parts(&[])]), compile(0, parts(changes))).explanation()
}

#[test]
fn each_difference_is_put_in_words() {
    for (note, part, words) in [
        ("xla_flags", "digest=g", "XLA flags differ: --xla_a was true, is now not set"),
        ("xla_flags", "digest=g\n--xla_a=b=c", "XLA flags differ: --xla_a was true, is now b=c"),
        ("jaxlib", "0.11.0", "the jaxlib version differs: it was 0.10.2, is now 0.11.0"),
        ("libtpu", "0.0.9", "the libtpu version differs: it was not set, is now 0.0.9"),
        ("arguments", "count=2\nf32[4]=1,2", "the number of arguments was 3, is now 2"),
        ("arguments", "count=3\nf32[8] <=[2]=2", "argument 2 was f32[8,128], is now f32[8] <=[2]"),
        ("options", "digest=x", "compile options differ in XLA's defaults"),
        ("custom_hook", "h", "the value of JAX's custom hook differs"),
        (
            "unknown",
            "new",
            "the key was made by another version of JAX or of tpucache, from the same inputs",
        ),
    ] {
        assert_eq!(difference(&[(note, part)]), words);
    }
}

#[test]
fn a_digest_that_only_follows_another_change_is_not_mentioned() {
    let flags = difference(&[("xla_flags", "digest=g"), ("options", "digest=x")]);
    let shape = difference(&[("arguments", "count=3\nf32[1]=2"), ("program", "q")]);

    assert_eq!(flags, "XLA flags differ: --xla_a was true, is now not set");
    assert_eq!(shape, "argument 2 was f32[8,128], is now f32[1]");
}

#[test]
fn a_value_that_the_key_does_not_depend_on_is_not_blamed() {
    let words = difference(&[("options", "digest=o\nshown=1"), ("program", "q")]);

    assert!(words.starts_with("the program differs") && !words.contains("shown"), "{words}");
}

#[test]
fn many_differences_are_cut_short() {
    let flags: String = (0..1000).map(|n| format!("--xla_{n}={}\n", "x".repeat(5000))).collect();

    let words = difference(&[("xla_flags", &flags)]);

    assert!(words.ends_with("; XLA flags differ in 998 more") && words.len() < 1000, "{words}");
}

#[test]
fn the_nearest_entry_has_the_same_arguments_then_the_same_program_then_the_fewest_differences() {
    let candidates = [
        parts(&[("xla_flags", "digest=g\n--xla_a=false")]),
        parts(&[("xla_flags", "digest=h\n--xla_b=1\n--xla_c=1")]),
        parts(&[("program", "q")]),
        parts(&[("arguments", "count=3\nf32[1]=2"), ("program", "r")]),
    ];
    // Each is older than those that it must beat.
    for best in 0..candidates.len() {
        let catalog = catalog_of(candidates[best..].to_vec());
        assert_eq!(explain(&catalog, compile(0, parts(&[]))).nearest, Some(step(1)), "{best}");
    }
    let equals = catalog_of(vec![candidates[0].clone(); 40]);
    assert_eq!(explain(&equals, compile(0, parts(&[]))).nearest, Some(step(40)));
}

#[test]
fn the_jobs_own_entry_is_compared_before_a_nearer_one_of_another_job_which_is_named() {
    let of = |job: &str, mut notes: Notes| {
        notes.insert("job".into(), job.into());
        notes
    };
    let own = of("job", parts(&[("arguments", "count=3\nf32[1]=2"), ("program", "r")]));
    let foreign = of("other", parts(&[("jaxlib", "0.9")]));
    let miss = |entries: &[&Notes]| {
        explain(&catalog_of(entries.iter().copied().cloned()), compile(0, parts(&[])))
    };

    assert_eq!(miss(&[&own, &foreign]).explanation(), "argument 2 was f32[1], is now f32[8,128]");
    assert!(miss(&[&foreign]).explanation().ends_with("0.10.2; compared with job \"other\""));
}

#[test]
fn other_devices_are_named_only_where_the_key_depends_on_them() {
    let catalog = catalog_of([parts(&[("devices", "device 0")])]);
    let with = |change| explain(&catalog, compile(0, parts(&[("devices", "device 1"), change])));

    let moved = with(("options", "digest=x")).explanation();
    assert_eq!(moved, "the program was for device 0, is now for device 1");
    assert!(!with(("program", "q")).explanation().contains("device"));
}

#[test]
fn a_sweep_pushes_out_its_own_misses() {
    let mut recent = RecentMisses::new(NonZeroUsize::new(64).unwrap());
    for number in 0..1000 {
        let job = if number < 3 { "steady" } else { "sweep" };
        let miss = compile(number, Notes::new()).explain(
            (&Catalog::default(), &Grant::default()),
            job,
            "node",
            NOW,
        );
        recent.file(MissReports { misses: vec![miss], inactive: Vec::new() });
    }

    assert_eq!(recent.reports(Scope::All, &About::Job("steady".into()), NOW).misses.len(), 3);
}

#[test]
fn neither_another_function_nor_a_later_entry_is_compared() {
    let mut catalog = Catalog::default();
    let other = key(&format!("jit_step-2-{:064x}", 0));
    apply(&mut catalog, EARLIER, put(other, 1, parts(&[]), Vec::new(), EARLIER));
    apply(&mut catalog, NOW, put(step(2), 2, parts(&[]), Vec::new(), NOW + seconds(1)));
    apply(&mut catalog, NOW, put(step(0), 3, parts(&[]), Vec::new(), NOW + seconds(1)));

    let words = explain(&catalog, compile(0, parts(&[]))).explanation();

    assert_eq!(words, "never stored, nor any other program of this function");
}

#[test]
fn how_an_entry_left_is_told_in_place_of_differences_and_survives_a_snapshot() {
    for (command, words) in [
        (Command::Remove(step(1)), "removed an hour ago"),
        (Command::Abandon(vec![Uid(1)]), "evicted an hour ago, or lost with its last node"),
        (
            Command::Expire(vec![(EARLIER, Uid(1))]),
            "expired an hour ago, unused for its time to live",
        ),
    ] {
        let mut catalog = catalog_of([parts(&[]), parts(&[("program", "q")])]);
        apply(&mut catalog, EARLIER, command);
        let restored = Catalog::from(Image::from(&catalog));

        assert_eq!(explain(&restored, compile(1, parts(&[]))).explanation(), words);
        assert_eq!(why::state((&restored, &Grant::default()), &step(1), &[], NOW)[0].text, words);
    }
}

#[test]
fn an_entry_that_nobody_holds_counts_as_evicted_even_once_the_compile_has_replaced_it() {
    let mut catalog = catalog_of([parts(&[])]);
    let before = explain(&catalog, compile(1, parts(&[])));
    let later = NOW + seconds(60);
    apply(&mut catalog, later, put(step(1), 9, parts(&[]), vec![Uid(1)], later));

    assert!(before.explanation().starts_with("evicted moments ago"));
    assert_eq!(explain(&catalog, compile(1, parts(&[]))), before);
}

#[test]
fn only_the_latest_departures_are_remembered() {
    let mut catalog = Catalog::default();
    for number in 1..=10_000 {
        apply(&mut catalog, Time(number), put(step(number), number, Notes::new(), Vec::new(), NOW));
        apply(&mut catalog, Time(number), Command::Remove(step(number)));
    }

    assert!(catalog.removals().of(&step(1)).is_none());
    assert_eq!(
        explain(&catalog, compile(1, parts(&[]))).explanation(),
        "never stored; the last entry of this function was removed a day ago"
    );
}

#[test]
fn a_quick_compile_is_never_rounded_up_to_its_threshold() {
    let in_ms = |ms| {
        let compiled_in = Some(Duration::from_millis(ms));
        let evidence = Evidence { compiled_in, threshold: seconds(1), ..compile(0, Notes::new()) };
        explain(&Catalog::default(), evidence)
    };

    assert_eq!(in_ms(300).explanation(), "compiled in 0.3 s, under the threshold of 1 s");
    assert_eq!(in_ms(999).explanation(), "compiled in 0.99 s, under the threshold of 1 s");
    assert_eq!([999, 1000].map(|ms| in_ms(ms).class), [Class::Trivial, Class::Compile]);
}

#[test]
fn a_stored_key_whose_miss_is_forgotten_still_says_what_set_it_apart() {
    let catalog = catalog_of([parts(&[]), parts(&[("jaxlib", "0.11.0")])]);

    let state = why::state((&catalog, &Grant::default()), &step(2), &[], NOW);

    assert_eq!(state[0].text, "stored a day ago");
    assert_eq!(state[1].now.as_deref(), Some("0.11.0"));
}

fn miss(number: u64, class: Class, reported: Time) -> Miss {
    let miss = explain(&Catalog::default(), compile(number, Notes::new()));
    Miss { class, reported, at: Time(number), ..miss }
}

fn recent_of(room: usize, misses: impl IntoIterator<Item = Miss>) -> RecentMisses {
    let mut recent = RecentMisses::new(NonZeroUsize::new(room).unwrap());
    misses
        .into_iter()
        .for_each(|miss| recent.file(MissReports { misses: vec![miss], inactive: vec![] }));
    recent
}

#[test]
fn the_later_report_of_a_miss_stands_in_whichever_order_they_come() {
    let (first, last) = (miss(1, Class::Compile, EARLIER), miss(1, Class::Trivial, NOW));

    for order in [[&first, &last], [&last, &first]] {
        let reports = recent_of(4, order.map(Miss::clone)).reports(
            Scope::All,
            &About::Job("job".into()),
            NOW,
        );
        assert_eq!(reports.misses, std::slice::from_ref(&last));
    }
}

#[test]
fn trivial_misses_and_lookups_push_out_only_their_own_kind() {
    let flood = (2..100).map(|n| miss(n, [Class::Trivial, Class::Lookup][n as usize % 2], NOW));
    let recent = recent_of(2, [miss(1, Class::Compile, NOW)].into_iter().chain(flood));

    let kept = recent.reports(Scope::All, &About::Key(key("step")), NOW).misses;

    assert_eq!(Vec::from_iter(kept.iter().map(|miss| miss.at.0)), [99, 98, 97, 96, 1]);
}

#[test]
fn a_worker_counts_as_inactive_for_an_hour_and_its_job_is_told_after_that() {
    let [worker, job, node, problem] = ["pid 1", "job", "node", "no fit"].map(String::from);
    let mut recent = recent_of(2, []);
    let inactive = vec![InactiveWorker {
        team: Team::DEFAULT,
        worker,
        job,
        node,
        problem,
        deliberate: false,
        limited: false,
        at: EARLIER,
    }];
    recent.file(MissReports { inactive: inactive.clone(), misses: Vec::new() });

    assert_eq!(
        [EARLIER + seconds(3599), NOW].map(|now| recent.count_inactive(Scope::All, now)),
        [1, 0]
    );
    assert_eq!(recent.reports(Scope::All, &About::Job("job".into()), NOW).inactive, inactive);
}
