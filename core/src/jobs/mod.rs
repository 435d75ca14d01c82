//! Jobs and their runs: which programs each used, and where the time of its start went.

mod advice;
mod job;
mod phases;
mod report;
mod run;
mod table;
mod traces;

pub use advice::advice;
pub use job::{Job, LATEST_RUNS, Totals};
pub use phases::{Phase, Phases};
pub use report::{Process, Report, Stretch};
pub use run::{Run, RunId, Use};
pub use table::{Jobs, spellings};
pub use traces::{Fate, Trace, Traces};
