//! Numbers as people read them.

use std::time::Duration;

use tpucache_core::uplink::Lookups;

/// Stands where there is no figure yet.
pub(super) const NOTHING: &str = "–";

/// `12,345`
pub(super) fn number(value: u64) -> String {
    match value {
        ..1000 => value.to_string(),
        _ => format!("{},{:03}", number(value / 1000), value % 1000),
    }
}

/// `1 hit` or `2 hits`
pub(super) fn count(value: u64, one: &str, many: &str) -> String {
    format!("{} {}", number(value), if value == 1 { one } else { many })
}

pub(super) fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}

/// In at most two units. Hours are the largest, since that is how machines are paid for.
pub(super) fn duration(span: Duration) -> String {
    let seconds = span.as_secs();
    match seconds {
        _ if span.is_zero() => "0 s".into(),
        ..10 => format!("{:.1} s", span.as_secs_f64()),
        10..60 => format!("{seconds} s"),
        60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        3600..360_000 => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
        _ => format!("{} h", number(seconds / 3600)),
    }
}

pub(super) fn saved(lookups: Lookups) -> String {
    duration(Duration::from_millis(lookups.saved_ms))
}

pub(super) fn ago(span: Duration) -> String {
    match span.as_secs() {
        0 => "now".into(),
        seconds @ ..60 => format!("{seconds} s ago"),
        seconds @ ..7200 => format!("{} min ago", seconds / 60),
        seconds @ ..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}

pub(super) fn hit_share(Lookups { hits, misses, .. }: Lookups) -> Option<f64> {
    (hits > 0 || misses > 0).then(|| hits as f64 / (hits as f64 + misses as f64))
}

/// It is 100% only with no miss, and 0% only with no hit.
pub(super) fn hit_rate(lookups: Lookups) -> String {
    let (least, most) = (f64::from(lookups.hits > 0), 100.0 - f64::from(lookups.misses > 0));
    let percent = |share: f64| format!("{:.0}%", (share * 100.0).clamp(least, most));
    hit_share(lookups).map_or(NOTHING.into(), percent)
}

/// `3 hits, 1 miss`
pub(super) fn outcomes(Lookups { hits, misses, .. }: Lookups) -> String {
    format!("{}, {}", count(hits, "hit", "hits"), count(misses, "miss", "misses"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_are_set_apart() {
        assert_eq!([0, 999, 1000, 12_003_045].map(number), ["0", "999", "1,000", "12,003,045"]);
    }

    #[test]
    fn a_duration_has_the_units_that_suit_it() {
        let shown = [0, 340, 59_900, 61_000, 3_720_000, 3_600_000_000];
        let shown = shown.map(|ms| duration(Duration::from_millis(ms)));
        assert_eq!(shown, ["0 s", "0.3 s", "59 s", "1 min 1 s", "1 h 2 min", "1,000 h"]);
    }

    #[test]
    fn rounding_hides_neither_the_one_miss_nor_the_one_hit() {
        let rate = |(hits, misses)| hit_rate(Lookups { hits, misses, saved_ms: 0 });
        let rates = [(0, 0), (0, 5), (1, 9999), (2, 1), (9999, 1), (5, 0)].map(rate);
        assert_eq!(rates, [NOTHING, "0%", "1%", "67%", "99%", "100%"]);
    }
}
