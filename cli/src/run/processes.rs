//! What `run` does through `/proc`: it watches a node's users, and starts this program again.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

const POLL_EVERY: Duration = Duration::from_millis(100);

/// A process's open `stat` file. Unlike an id it never comes to mean another process, and unlike
/// the end of a pipe it is nothing that the process could close.
pub struct Process(File);

impl Process {
    pub fn this() -> io::Result<Process> {
        File::open("/proc/self/stat").map(Process)
    }

    pub fn from_stdin() -> io::Result<Process> {
        Ok(Process(io::stdin().as_fd().try_clone_to_owned()?.into()))
    }

    pub fn has_ended(&self) -> bool {
        let mut stat = [0; 128];
        let length = self.0.read_at(&mut stat, 0).unwrap_or(0);
        // The state follows the name, which may itself hold a bracket.
        let after_name = stat[..length].rsplit(|&byte| byte == b')').next().unwrap_or_default();
        matches!(after_name, [] | [b' ', b'Z' | b'X', ..])
    }

    pub async fn ended(&self) {
        while !self.has_ended() {
            tokio::time::sleep(POLL_EVERY).await;
        }
    }
}

impl From<Process> for Stdio {
    fn from(process: Process) -> Stdio {
        process.0.into()
    }
}

/// This program under another name. The path holds even after an upgrade has replaced its file.
pub fn this_program_as(name: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(name);
    command
}

/// Whether any process was started with this as its `TPUCACHE_ADDR`, such as one that a command
/// has left in the background. Blocks.
pub fn any_points_at(address: &str) -> bool {
    let variable = format!("TPUCACHE_ADDR={address}");
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut environments = processes.flat_map(|process| fs::read(process.path().join("environ")));
    environments.any(|all| all.split(|&byte| byte == 0).any(|one| one == variable.as_bytes()))
}
