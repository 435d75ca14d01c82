//! A transfer's window, on links of any speed and length.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use tpucache_core::chunks::CHUNK_BYTES;
use tpucache_core::window::Window;

const CHUNK: u64 = CHUNK_BYTES as u64;

/// The share of the link that two seconds of sending use, and the longest wait in its queue.
fn transfer(bytes_per_second: f64, round_trip: Duration) -> (f64, Duration) {
    let (start, per_chunk) =
        (Instant::now(), Duration::from_secs_f64(CHUNK as f64 / bytes_per_second));
    let mut window = Window::new(round_trip);
    let mut allowances = VecDeque::from([(start, window.allowed())]);
    let (mut sent, mut link_free, mut longest) = (0, start, Duration::ZERO);
    let mut arrivals = Vec::new();
    while link_free < start + Duration::from_secs(4) {
        let (known_at, allowed) = *allowances.front().expect("the reader always allows more");
        if sent >= allowed {
            allowances.pop_front();
            continue;
        }
        longest = longest.max(link_free.saturating_duration_since(known_at));
        (sent, link_free) = (sent + CHUNK, link_free.max(known_at) + per_chunk);
        let arrival = link_free + round_trip / 2;
        allowances.extend(window.arrived(CHUNK, arrival).map(|it| (arrival + round_trip / 2, it)));
        arrivals.push(link_free);
    }
    let late = arrivals.iter().filter(|&&at| at > start + Duration::from_secs(2)).count();
    (late as f64 * per_chunk.as_secs_f64() / 2.0, longest)
}

#[test]
fn it_fills_any_link_and_keeps_its_queue_short() {
    for megabits in [100.0, 1e3, 1e5] {
        for round_trip in [0, 1, 60].map(Duration::from_millis) {
            let (used, queued) = transfer(megabits * 1e6 / 8.0, round_trip);
            assert!(used > 0.98, "{used} of {megabits} Mbit/s at {round_trip:?}");
            assert!(queued < round_trip + Duration::from_millis(50), "{queued:?} at {megabits}");
        }
    }
}
