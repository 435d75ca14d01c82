//! Turns this process into the user's command.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use tpucache_client::Options;

use crate::output::note;

/// The exit statuses that a shell gives in these cases.
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Returns only if the command cannot be started.
pub fn exec(words: &[OsString], cache: Option<&Options>) -> ExitCode {
    // Our allocator turns huge pages off for the process, and the command would inherit that.
    _ = nix::sys::prctl::set_thp_disable(false);
    let variables = cache.into_iter().flat_map(variables);
    let error = Command::new(&words[0]).args(&words[1..]).envs(variables).exec();
    note(format!("cannot run {:?}: {error}", words[0]));
    ExitCode::from(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_EXECUTE })
}

/// What leads a command to the cache.
pub fn variables(options: &Options) -> impl Iterator<Item = (&str, &String)> {
    let all = [("TPUCACHE_ADDR", &options.addr), ("TPUCACHE_TEAM", &options.team)];
    all.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)))
}
