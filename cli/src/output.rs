//! What the commands print: tables, JSON, and users' text made safe for a terminal.

use std::io::{self, Write};
use std::time::SystemTime;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::Value;
use tpucache_core::Time;
use tpucache_core::text::printable;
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

/// Unlike `println!`, this survives a closed pipe.
pub fn line(text: impl AsRef<str>) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(text.as_ref()))
}

/// A warning or an error, on standard error. If that is closed, there is nobody to tell.
pub fn note(text: impl AsRef<str>) {
    drop(writeln!(io::stderr(), "tpucache: {}", printable(text.as_ref())));
}

/// Fails unless the answer is yes.
pub fn confirm(screen: &mut impl Write, question: &str) -> Result<()> {
    write!(screen, "{question} [y/N] ")?;
    screen.flush()?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    let is_yes = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
    ensure!(is_yes, "nothing was changed (--yes skips the question)");
    Ok(())
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    table_without(&[], header, rows)
}

/// A table that leaves out the columns with these headings.
pub fn table_without<const N: usize>(
    hidden: &[&str],
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let shown = |row: [String; N]| {
        let cells = row.into_iter().zip(header).filter(|(_, heading)| !hidden.contains(heading));
        Vec::from_iter(cells.map(|(cell, _)| cell))
    };
    columns([header.map(String::from)].into_iter().chain(rows).map(shown))
}

/// Aligned by the cells' widths on a terminal, where some characters take two places or none.
pub fn columns(rows: impl IntoIterator<Item = impl AsRef<[String]>>) -> io::Result<()> {
    let shown = |row: &[String]| Vec::from_iter(row.iter().map(|cell| printable(cell)));
    let rows = Vec::from_iter(rows.into_iter().map(|row| shown(row.as_ref())));
    let width = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..rows.first().map_or(0, Vec::len)).map(width));
    let mut out = io::BufWriter::new(io::stdout().lock());
    for row in &rows {
        let (last, padded) = row.split_last().expect("a table has columns");
        let pad =
            |(cell, width): (&String, &usize)| cell.clone() + &" ".repeat(2 + width - cell.width());
        let opening: String = padded.iter().zip(&widths).map(pad).collect();
        writeln!(out, "{}{last}", if last.is_empty() { opening.trim_end() } else { &opening })?;
    }
    out.flush()
}

pub fn count(number: u64, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}

/// A duration in the largest unit that fits it twice, so that rounding down loses a third at most.
pub fn duration(seconds: u64) -> String {
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (length, unit) =
        units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}

/// A time that was measured, as exactly as its size calls for.
pub fn seconds(seconds: f64) -> String {
    match seconds {
        ..10.0 => format!("{seconds:.2} s"),
        ..120.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

pub fn age(unix_ms: u64) -> String {
    duration(Time::from(SystemTime::now()).since(Time(unix_ms)).as_secs())
}
