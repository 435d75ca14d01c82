//! What the commands print: tables, JSON, and users' text made safe for a terminal.

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use tpucache_core::Time;

/// Escapes control characters, so that a key can neither move the cursor nor fake a line.
pub fn printable(text: &str) -> String {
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

pub fn json(value: &serde_json::Value) -> io::Result<()> {
    writeln!(io::stdout(), "{value:#}")
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows: Vec<[String; N]> = [header.map(String::from)]
        .into_iter()
        .chain(rows)
        .map(|row| row.map(|cell| printable(&cell)))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let mut out = io::BufWriter::new(io::stdout().lock());
    for row in &rows {
        let (last, padded) = row.split_last().expect("a table has columns");
        padded.iter().zip(widths).try_for_each(|(cell, width)| write!(out, "{cell:width$}  "))?;
        writeln!(out, "{last}")?;
    }
    out.flush()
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

/// Seconds, or a span such as `90s` or `10m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string()),
        Err(_) => humantime::parse_duration(text).map_err(|error| error.to_string()),
    }
}
