//! A program's sketch: enough of it to say what sets it apart from another.
//!
//! It has the parts of the key at full length, the arguments by their paths, and a line for each
//! operation with its place in the user's code. It is stored beside the executable.

use std::collections::HashMap;

use crate::{Digest, Notes};

/// Lines of `PATH`, a tab and `TYPE`.
const ARGUMENTS: &str = "arguments";
/// Lines of StableHLO, each with a tab and `FILE:LINE`.
const OPERATIONS: &str = "operations";
/// Present if the last operations are left out.
const CUT: &str = "cut";

const MOST_BYTES: usize = 16 << 20;
/// The middle of a longer line, such as that of a table of constants, is replaced by its hash.
const LINE_BYTES: usize = 400;
/// How many frames are searched for one of the user's.
const MOST_FRAMES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sketch(pub Notes);

#[derive(Clone, Copy)]
pub(super) struct Operation<'a> {
    pub text: &'a str,
    /// Empty if JAX gives none, as inside its own functions.
    pub place: &'a str,
}

impl Sketch {
    /// `module` is the program's text with its debug information, and `types` describe its arguments.
    pub fn new(mut parts: Notes, types: &[String], module: &str) -> Sketch {
        let aliases = module.lines().filter(|line| line.starts_with("#loc"));
        let mut places = Places {
            aliases: aliases.filter_map(|line| line.split_once(" = ")).collect(),
            known: HashMap::new(),
        };
        let (mut operations, mut paths) = (String::new(), Vec::new());
        for line in module.lines().filter(|line| !line.starts_with("#loc") && !line.is_empty()) {
            let (text, alias) = match line.rsplit_once(" loc(#") {
                Some((text, alias)) if !alias.contains(' ') => (text, &line[text.len() + 5..]),
                _ => (line, ""),
            };
            let text = match text.split_once(" @main(") {
                Some((opening, signature)) => {
                    paths = signature.split("%arg").skip(1).map(path_of).collect();
                    // Arguments are compared by themselves, and their names are not in the key.
                    format!("{opening} @main{}", signature.rsplit_once(" ->").map_or("", |it| it.1))
                }
                None => text.into(),
            };
            let place = places.of(alias.trim_end_matches(')'));
            operations += &format!("{}\t{place}\n", shortened(&text));
        }
        let argument = |(position, kind): (usize, &String)| {
            let path = paths.get(position).cloned().flatten();
            format!("{}\t{kind}\n", path.unwrap_or_else(|| (position + 1).to_string()))
        };
        parts.insert(ARGUMENTS.into(), types.iter().enumerate().map(argument).collect());
        parts.insert(OPERATIONS.into(), operations);
        let mut sketch = Sketch(parts);
        while sketch.part(OPERATIONS).len() > MOST_BYTES && sketch.halve() {}
        sketch
    }

    /// Leaves out the later half of the operations. Returns whether there were any.
    pub fn halve(&mut self) -> bool {
        let Some(operations) = self.0.get_mut(OPERATIONS).filter(|it| !it.is_empty()) else {
            return false;
        };
        let half = &operations[..operations.floor_char_boundary(operations.len() / 2)];
        operations.truncate(half.rfind('\n').map_or(0, |end| end + 1));
        self.0.insert(CUT.into(), String::new());
        true
    }

    pub(super) fn is_cut(&self) -> bool {
        self.0.contains_key(CUT)
    }

    pub(super) fn part(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// Each path with its type.
    pub(super) fn arguments(&self) -> Vec<(&str, &str)> {
        self.part(ARGUMENTS).lines().filter_map(|line| line.rsplit_once('\t')).collect()
    }

    pub(super) fn operations(&self) -> Vec<Operation<'_>> {
        let lines = self.part(OPERATIONS).lines().filter_map(|line| line.split_once('\t'));
        lines.map(|(text, place)| Operation { text, place }).collect()
    }
}

/// Resolves MLIR's aliases of locations, each of which is a file's line or is made of others.
struct Places<'a> {
    aliases: HashMap<&'a str, &'a str>,
    known: HashMap<&'a str, String>,
}

impl<'a> Places<'a> {
    fn of(&mut self, alias: &'a str) -> &str {
        self.known.entry(alias).or_insert_with(|| innermost_of_the_user(alias, &self.aliases))
    }
}

/// The innermost frame outside the installed packages, or else the innermost of all.
fn innermost_of_the_user(alias: &str, aliases: &HashMap<&str, &str>) -> String {
    let (mut pending, mut innermost) = (vec![alias], None);
    for _ in 0..4 * MOST_FRAMES {
        let Some(&location) = pending.pop().and_then(|alias| aliases.get(alias)) else { break };
        let (name, rest) = quoted(location).unwrap_or((String::new(), location));
        if let Some(line) = rest.strip_prefix(':').and_then(|it| it.split([':', ')']).next()) {
            let place = format!("{name}:{line}");
            if !name.contains("/site-packages/") && !name.contains("/dist-packages/") {
                return place;
            }
            innermost.get_or_insert(place);
        }
        let words = rest.rsplit(|it: char| it != '#' && !it.is_ascii_alphanumeric());
        pending.extend(words.filter(|word| word.starts_with('#')));
    }
    innermost.unwrap_or_default()
}

fn path_of(argument: &str) -> Option<String> {
    Some(quoted(&argument[argument.find(" loc(")? + 1..])?.0)
}

/// The string that a location opens with, and what follows it. MLIR escapes bytes as `\\XX`.
fn quoted(location: &str) -> Option<(String, &str)> {
    let (escaped, rest) = location.strip_prefix("loc(\"")?.split_once('"')?;
    let mut pieces = escaped.split('\\');
    let mut bytes = Vec::from(pieces.next()?);
    while let Some(piece) = pieces.next() {
        match piece.split_at_checked(2).map(|(hex, text)| (u8::from_str_radix(hex, 16), text)) {
            Some((Ok(byte), text)) => bytes.extend([byte].iter().chain(text.as_bytes())),
            _ => bytes.extend(b"\\".iter().chain(pieces.next()?.as_bytes())),
        }
    }
    Some((crate::text::printable(&String::from_utf8_lossy(&bytes)), rest))
}

fn shortened(text: &str) -> String {
    if text.len() <= LINE_BYTES {
        return text.into();
    }
    // The names of values shift with every edit, and must not change the hash.
    let digest = Digest::of(without_values(text).as_bytes()).to_string();
    let (results, operation) = text.split_once(" = ").filter(|it| it.0.len() < 64).unzip();
    let operation = without_values(operation.unwrap_or(text));
    let head = &operation[..operation.floor_char_boundary(LINE_BYTES / 4)];
    let tail = &operation[operation.ceil_char_boundary(operation.len().saturating_sub(60))..];
    let results = results.map(|results| format!("{results} = ")).unwrap_or_default();
    format!("{results}{head}…#{}…{tail}", &digest[..8])
}

/// An operation's text with a bare `%` for each value, and without the numbers that tell the copies
/// of one function apart.
pub(super) fn without_values(text: &str) -> String {
    let (mut bare, mut rest) = (String::new(), text.trim_start());
    while let Some(start) = rest.find(['%', '@']) {
        let (before, after) = rest.split_at(start + 1);
        let end = after.find(|it: char| it != '_' && !it.is_ascii_alphanumeric());
        let (name, after) = after.split_at(end.unwrap_or(after.len()));
        bare += before;
        if before.ends_with('@') {
            let numbered = name.rsplit_once('_').filter(|it| it.1.parse::<u32>().is_ok());
            bare += numbered.map_or(name, |(function, _)| function);
        }
        rest = after;
    }
    bare + rest
}
