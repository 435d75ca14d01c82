//! What the commands print: tables, JSON, and users' text made safe for a terminal.

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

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

/// The time since a moment, in its largest unit.
pub fn age(unix_ms: u64) -> String {
    let seconds = Time::from(SystemTime::now()).since(Time(unix_ms)).as_secs();
    let unit = [86_400, 3600, 60].into_iter().find(|&unit| seconds >= unit).unwrap_or(1);
    let exact = humantime::format_duration(Duration::from_secs(seconds / unit * unit)).to_string();
    exact.split(' ').next().unwrap_or_default().into()
}
