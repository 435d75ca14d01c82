//! How `tpucache` and `tpucache-operator` log: which lines, and in what form.

use std::io::{IsTerminal, stderr};

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Args, Clone, Copy)]
pub struct Logging {
    /// The form of the log on standard error
    ///
    /// TPUCACHE_LOG sets its level, such as debug, or is a list such as tpucache=debug,openraft=info.
    #[arg(long, global = true, env = "TPUCACHE_LOG_FORMAT", value_name = "FORMAT")]
    #[arg(default_value = "text", ignore_case = true, help_heading = "Global options")]
    log_format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    // An empty variable counts as not set.
    #[value(alias = "")]
    Text,
    Json,
}

impl Logging {
    /// Unless `TPUCACHE_LOG` says otherwise, the log has tpucache's own lines down to `level`.
    pub fn start(self, level: LevelFilter) {
        let own = |level| Targets::new().with_target("tpucache", level);
        let setting = std::env::var("TPUCACHE_LOG").ok().filter(|setting| !setting.is_empty());
        let chosen =
            setting.and_then(|text| text.parse().map(own).ok().or_else(|| text.parse().ok()));
        let lines = tracing_subscriber::fmt::layer().with_writer(stderr);
        let lines = match self.log_format {
            Format::Text => lines.with_target(false).with_ansi(stderr().is_terminal()).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(chosen.unwrap_or(own(level))).init();
    }

    /// With a JSON log, a program should log its fatal error too, so that a collector can parse it.
    pub fn is_json(self) -> bool {
        self.log_format == Format::Json
    }
}
