//! Progress on standard error. It is drawn only on a terminal, and wiped when it is dropped.

use std::pin::pin;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::sync::watch;

const REDRAW_EVERY: Duration = Duration::from_millis(100);

/// For work on a known number of bytes.
pub fn bar(doing: &'static str, bytes: u64) -> ProgressBar {
    let template = "{msg} [{wide_bar}] {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left";
    start(ProgressBar::new(bytes).with_message(doing), template)
}

/// Keeps `bar` at `count` until `work` is done.
pub async fn follow<T>(
    bar: ProgressBar,
    mut count: watch::Receiver<u64>,
    work: impl Future<Output = T>,
) -> T {
    let mut work = pin!(work);
    loop {
        tokio::select! {
            outcome = &mut work => return outcome,
            Ok(()) = count.changed() => bar.set_position(*count.borrow()),
        }
    }
}

/// For work that cannot tell how far it has got.
pub fn spinner(doing: &'static str) -> ProgressBar {
    start(ProgressBar::new_spinner().with_message(doing), "{spinner} {msg}, {elapsed}")
}

fn start(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates above are valid");
    let bar = bar.with_style(style.progress_chars("=> ")).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.tick();
        bar.enable_steady_tick(REDRAW_EVERY);
    }
    bar
}
