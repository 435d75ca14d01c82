//! What has changed between the operations of two sketches.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput, Interner};

use super::reason::{Kind, Reason};
use super::sketch::{Operation, Sketch, without_values};
use crate::tally::Tally;

/// A hash of a fixed string, which shows whether two processes walk a set in the same order.
const HASH_SEED: &str = "hash_seed";
/// How many constants, or names of operations, are spelt out.
const LISTED: usize = 3;
/// Operations that only come along with others.
const PLUMBING: [&str; 9] =
    ["broadcast_in_dim", "constant", "convert", "func", "mesh", "module", "reshape", "return", ""];
/// How far below a constant its first use is looked for.
const USED_WITHIN: usize = 100_000;
const CONTEXT_LINES: usize = 2;
const MOST_LINES: usize = 400;

/// One program's operations, and those that the other program lacks.
struct Side<'a> {
    operations: Vec<Operation<'a>>,
    bare: Vec<String>,
    own: Vec<usize>,
}

/// For two programs whose digests differ, and which take the same arguments.
pub(super) fn differences(was: &Sketch, now: &Sketch) -> Vec<Reason> {
    let [mut old, mut new] = [was, now].map(Side::new);
    let (removed, added): (Vec<_>, Vec<_>) = hunks(&old.bare, &new.bare).into_iter().unzip();
    old.own = surplus(&old.bare, removed, &new.bare);
    new.own = surplus(&new.bare, added, &old.bare);
    let mut reasons = changed_constants(&old, &new);
    reasons.extend(changed_operations(&old, &new, reasons.is_empty()));
    if reasons.is_empty() {
        reasons.push(Reason::new(Kind::Program, unseen_change([was, now], &old, &new)));
    }
    reasons
}

/// The lines of the two programs that differ, with a few around them, as `diff -u` marks them.
pub fn diff(was: &Sketch, now: &Sketch) -> Vec<String> {
    let [old, new] = [was, now].map(Side::new);
    let mut changes = hunks(&old.bare, &new.bare);
    if changes.is_empty() {
        let [before, after] = [&old, &new].map(|it| it.operations.iter().map(|it| it.text));
        changes = hunks(&Vec::from_iter(before), &Vec::from_iter(after));
    }
    let [before, after] = [was, now].map(Sketch::arguments);
    let mut lines = Vec::new();
    for (removed, added) in hunks(&before, &after) {
        let marked =
            |mark| move |(path, kind): &(&str, &str)| format!("{mark} argument {path}: {kind}");
        lines.extend(
            before[removed].iter().map(marked('-')).chain(after[added].iter().map(marked('+'))),
        );
    }
    let (mut shown, starts) = (0, changes.iter().skip(1).map(|(_, added)| added.start));
    for ((removed, added), next) in changes.iter().zip(starts.chain([new.bare.len()])) {
        let from = added.start.saturating_sub(CONTEXT_LINES).max(shown);
        lines.extend((from > shown).then(|| "@@".into()));
        shown = next.min(added.end + CONTEXT_LINES);
        lines.extend(new.marked(' ', from..added.start).chain(old.marked('-', removed.clone())));
        lines.extend(new.marked('+', added.clone()).chain(new.marked(' ', added.end..shown)));
    }
    if lines.len() > MOST_LINES {
        let more = lines.split_off(MOST_LINES).len();
        lines.push(format!("@@ and {more} more lines"));
    }
    lines
}

fn hunks<T: Eq + std::hash::Hash>(old: &[T], new: &[T]) -> Vec<(Range<usize>, Range<usize>)> {
    let mut input =
        InternedInput { before: Vec::new(), after: Vec::new(), interner: Interner::new(old.len()) };
    input.update_before(old.iter());
    input.update_after(new.iter());
    let wide = |range: Range<u32>| range.start as usize..range.end as usize;
    let diff = Diff::compute(Algorithm::Myers, &input);
    diff.hunks().map(|hunk| (wide(hunk.before), wide(hunk.after))).collect()
}

/// Of the `changed` lines, those that have not merely moved.
fn surplus(ours: &[String], changed: Vec<Range<usize>>, theirs: &[String]) -> Vec<usize> {
    let mut left = Tally::default();
    ours.iter().for_each(|line| left.add(line));
    theirs.iter().for_each(|line| left.subtract(line));
    let is_left = |&index: &usize| {
        let is_left = left.get(&ours[index]) > 0;
        left.subtract(&ours[index]);
        is_left
    };
    changed.into_iter().flatten().filter(is_left).collect()
}

fn changed_constants(old: &Side, new: &Side) -> Vec<Reason> {
    let [before, after] = [old, new].map(|side| {
        Vec::from_iter(side.own.iter().filter_map(|&it| Some((it, constant(&side.bare[it])?))))
    });
    if before.len() != after.len() {
        return Vec::new();
    }
    let mut changes = Vec::<(&str, &str, usize)>::new();
    for ((_, was), (index, now)) in before.iter().zip(&after) {
        let is_told = changes.iter().any(|told| (told.0, told.1) == (was, now));
        if was != now && !is_told && changes.len() <= LISTED {
            changes.push((was, now, *index));
        }
    }
    let describe = |(place, (was, now, index)): (usize, (&str, &str, usize))| match place {
        LISTED => Reason::new(Kind::Program, "more constants have changed"),
        _ => Reason::change(Kind::Program, "a constant", "constant", Some(was), Some(now))
            .at(new.place_of(index)),
    };
    changes.into_iter().enumerate().map(describe).collect()
}

/// `in_detail` is whether it must find something to say, though only plumbing has changed.
fn changed_operations(old: &Side, new: &Side, in_detail: bool) -> Option<Reason> {
    let [before, after] = [old, new].map(|side| {
        let named = side.own.iter().map(|&index| (index, name(&side.bare[index])));
        Vec::from_iter(named.filter(|(_, name)| !PLUMBING.contains(name)))
    });
    let only_in = |ours: &[(usize, &str)], theirs: &[(usize, &str)]| {
        let (mut first, mut names) = (None, Vec::<&str>::new());
        let others = std::collections::HashSet::<&str>::from_iter(theirs.iter().map(|it| it.1));
        for &(index, name) in ours.iter().filter(|(_, name)| !others.contains(name)) {
            first.get_or_insert(index);
            if !names.contains(&name) && names.len() < LISTED {
                names.push(name);
            }
        }
        first.map(|index| (index, names.join(", ")))
    };
    let change = |was: &str, now: &str| {
        Reason::change(Kind::Program, "an operation", "operation", Some(was), Some(now))
    };
    let lone = |text: String| Reason::new(Kind::Program, text);
    Some(match (only_in(&before, &after), only_in(&after, &before)) {
        (Some((_, was)), Some((index, now))) => change(&was, &now).at(new.place_of(index)),
        (None, Some((index, now))) => {
            lone(format!("the program has gained {now}")).at(new.place_of(index))
        }
        (Some((index, was)), None) => {
            lone(format!("the program has lost {was}")).at(old.place_of(index))
        }
        (None, None) => {
            let first = |side: &Side, named: &[(usize, &str)]| {
                let plumbing = side.own.first().copied().filter(|_| in_detail);
                named.first().map(|it| it.0).or(plumbing)
            };
            match (first(old, &before), first(new, &after)) {
                (Some(was), Some(now)) => {
                    change(old.shown(was), new.shown(now)).at(new.place_of(now))
                }
                (None, Some(now)) => {
                    lone(format!("the program has gained {}", new.shown(now))).at(new.place_of(now))
                }
                (Some(was), None) => {
                    lone(format!("the program has lost {}", old.shown(was))).at(old.place_of(was))
                }
                (None, None) => return None,
            }
        }
    })
}

/// What is left to blame when both programs have the same operations.
fn unseen_change([was, now]: [&Sketch; 2], old: &Side, new: &Side) -> String {
    let mut pairs = old.operations.iter().zip(&new.operations);
    let at = |index| {
        Some(new.place_of(index)).filter(|it| !it.is_empty()).map(|it| format!(", at {it}"))
    };
    if let Some(index) = pairs.clone().position(|(old, new)| old.text != new.text) {
        let remedy = match was.part(HASH_SEED) == now.part(HASH_SEED) {
            true => "",
            false => ". If the code walks a set of strings, sort it, or set PYTHONHASHSEED=0",
        };
        let at = at(index).unwrap_or_default();
        format!("the program has the same operations in another order{at}{remedy}")
    } else if was.is_cut() || now.is_cut() {
        format!("the program differs after its first {} operations", pairs.count())
    } else if let Some(index) = new.bare.iter().position(|line| line.contains("__elided__")) {
        let at = at(index).unwrap_or_default();
        format!("a large constant has changed, such as an array that the code closes over{at}")
    } else if was.arguments().iter().map(|it| it.1).ne(now.arguments().iter().map(|it| it.1)) {
        "the program takes its arguments in another order".into()
    } else if pairs.any(|(old, new)| old.place != new.place) {
        "the code has moved, and jax_compilation_cache_include_metadata_in_key is set".into()
    } else {
        "the program differs only in its debug information, or in which result reuses an argument"
            .into()
    }
}

impl<'a> Side<'a> {
    fn new(sketch: &'a Sketch) -> Side<'a> {
        let operations = sketch.operations();
        let bare = operations.iter().map(|it| without_values(it.text)).collect();
        Side { operations, bare, own: Vec::new() }
    }

    fn shown(&self, index: usize) -> &str {
        self.bare[index].trim_start_matches("% = ").trim_start_matches("stablehlo.")
    }

    fn marked(&self, mark: char, lines: Range<usize>) -> impl Iterator<Item = String> {
        self.operations[lines].iter().map(move |Operation { text, place }| match *place {
            "" => format!("{mark} {text}"),
            _ => format!("{mark} {text}  # {place}"),
        })
    }

    /// A constant goes by its first use, and the inside of a function of JAX's by its first call.
    fn place_of(&self, mut index: usize) -> &'a str {
        let operations = &self.operations;
        let first_with = |word: &str, range: Range<usize>| {
            let mut lines = range.take(USED_WITHIN);
            lines.find(|&it| operations[it].text.split([' ', ',', '(', ')']).any(|it| it == word))
        };
        if constant(&self.bare[index]).is_some() {
            let value = operations[index].text.split_whitespace().next().unwrap_or_default();
            index = first_with(value, index + 1..operations.len()).unwrap_or(index);
        }
        while operations[index].place.is_empty()
            && let Some(header) = self.bare[..index].iter().rposition(|it| name(it) == "func")
            && let Some(function) =
                operations[header].text.split([' ', '(']).find(|it| it.starts_with('@'))
            && let Some(call) = first_with(function, 0..header)
        {
            index = call;
        }
        operations[index].place
    }
}

/// `add` for `% = stablehlo.add …`, and the function's name for a call.
fn name(bare: &str) -> &str {
    let operation =
        bare.split_once(" = ").filter(|_| bare.starts_with('%')).map_or(bare, |it| it.1);
    let mut words = operation.split([' ', '(', '"', '@']).filter(|word| !word.is_empty());
    match words.next().and_then(|word| word.rsplit('.').next()).unwrap_or_default() {
        "call" | "custom_call" => words.next().unwrap_or_default(),
        name if name.starts_with(char::is_alphabetic) => name,
        _ => "",
    }
}

/// The value of a constant, as its author would have written it.
fn constant(bare: &str) -> Option<String> {
    let (value, kind) = bare.split_once("constant dense<")?.1.rsplit_once("> : ")?;
    let bits = match kind.trim_end_matches('>').rsplit(['<', 'x']).next()? {
        "bf16" => 8,
        "f16" => 11,
        "f32" => 24,
        "f64" => 53,
        _ => return Some(value.into()),
    };
    let Ok(exact) = value.parse::<f64>() else { return Some(value.into()) };
    // The shortest decimal that is within half a unit in the last place.
    let rounded = (0..17).filter_map(|digits| format!("{exact:.digits$e}").parse::<f64>().ok());
    let tolerance = 2f64.powf(exact.abs().log2().floor() - f64::from(bits));
    let shortest = rounded.into_iter().find(|it| (it - exact).abs() <= tolerance);
    Some(format!("{:?}", shortest.unwrap_or(exact)))
}
