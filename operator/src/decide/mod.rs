//! The operator's decisions, as functions with no I/O and no clock.

pub mod admission;
pub mod cleanup;
pub mod conditions;
pub mod credentials;
pub mod downgrade;
pub mod drains;
pub mod drift;
pub mod recovery;
pub mod rollout;
pub mod teams;
pub mod tokens;

/// The first few of some names, for a message.
pub fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 5;
    let names: Vec<&str> = names.into_iter().collect();
    match names.split_at_checked(SHOWN) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
