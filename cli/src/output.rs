//! What the commands print: tables, JSON, and users' text made safe for a terminal.

use std::io::{self, Write};
use std::time::SystemTime;

use anyhow::Result;
use clap::Args;
use serde_json::Value;
use tpucache_core::Time;
use unicode_width::UnicodeWidthStr;

#[derive(Args, Clone, Copy)]
pub struct Form {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Form {
    pub fn print(
        self,
        json: impl FnOnce() -> Value,
        text: impl FnOnce() -> io::Result<()>,
    ) -> Result<()> {
        Ok(if self.json { writeln!(io::stdout(), "{:#}", json()) } else { text() }?)
    }
}

/// Escapes control characters, so that a key can neither move the cursor nor fake a line.
fn printable(text: &str) -> String {
    let hidden = |character: char| {
        character.is_control()
            || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars().fold(String::new(), |mut shown, character| {
        if hidden(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
        shown
    })
}

/// Unlike `println!`, this survives a closed pipe.
pub fn line(text: impl AsRef<str>) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(text.as_ref()))
}

/// A warning or an error, on standard error. If that is closed, there is nobody to tell.
pub fn note(text: impl AsRef<str>) {
    drop(writeln!(io::stderr(), "tpucache: {}", printable(text.as_ref())));
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    columns([header.map(String::from)].into_iter().chain(rows))
}

/// Aligned by the cells' widths on a terminal, where some characters take two places or none.
pub fn columns<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> io::Result<()> {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| printable(&cell))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let mut out = io::BufWriter::new(io::stdout().lock());
    for row in &rows {
        let (last, padded) = row.split_last().expect("a table has columns");
        for (cell, width) in padded.iter().zip(widths) {
            write!(out, "{cell}{}  ", " ".repeat(width - cell.width()))?;
        }
        writeln!(out, "{last}")?;
    }
    out.flush()
}

pub fn count(number: u64, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}

/// In the largest unit of which it has two, so that rounding down loses a third at most.
pub fn duration(seconds: u64) -> String {
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (length, unit) =
        units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}

pub fn age(unix_ms: u64) -> String {
    duration(Time::from(SystemTime::now()).since(Time(unix_ms)).as_secs())
}
