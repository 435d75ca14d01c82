//! Tells a signal for the supervisor alone from one for its whole group, such as Ctrl-C.
//!
//! Only the first kind must be passed on, since the command has had the second already. The kernel
//! does not say which is which, so a third process of the group notes the signals that reach it.
//! Nobody knows its id, so those were sent to the group.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::SigSet;
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};

use super::processes::this_program_as;

/// It leaves out "tpucache", or `pkill tpucache` would look like a signal to the whole group.
pub const PROCESS_NAME: &str = "signal-witness";

/// A signal that the supervisor has not asked about by then is one that it never got.
const REMEMBER_FOR: Duration = Duration::from_secs(1);
const ANSWER_WITHIN: Duration = Duration::from_secs(2);

/// A signal's number and its sender's id.
#[derive(Clone, Copy)]
pub struct Delivery([[u8; 4]; 2]);

impl Delivery {
    pub fn of(info: &siginfo) -> Delivery {
        Delivery([info.ssi_signo, info.ssi_pid].map(u32::to_ne_bytes))
    }
}

/// A connection to the process that notes the group's signals. It ends when this is dropped.
pub struct GroupSignals(UnixStream);

impl GroupSignals {
    pub fn start() -> io::Result<GroupSignals> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(ANSWER_WITHIN))?;
        let mut process = this_program_as(PROCESS_NAME);
        process.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(GroupSignals(ours))
    }

    /// Whether this signal also reached the rest of the group.
    pub fn saw(&mut self, Delivery(delivery): Delivery) -> bool {
        let mut answer = [0];
        let asked = self.0.write_all(delivery.as_flattened());
        if asked.and_then(|()| self.0.read_exact(&mut answer)).is_err() {
            // A late answer would be taken for that to the next question.
            drop(self.0.shutdown(std::net::Shutdown::Both));
        }
        answer == [1]
    }
}

/// The process inherits the supervisor's blocked signals, so it can read them from a descriptor.
pub fn main() -> Result<ExitCode> {
    let signals = SignalFd::with_flags(&SigSet::thread_get_mask()?, SfdFlags::SFD_NONBLOCK)?;
    let mut supervisor = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut latest = HashMap::new();
    loop {
        let mut both =
            [supervisor.as_fd(), signals.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        poll(&mut both, PollTimeout::NONE)?;
        let is_asked = both[0].any() == Some(true);
        while let Some(info) = signals.read_signal()? {
            let Delivery([signal, sender]) = Delivery::of(&info);
            latest.insert(signal, (sender, Instant::now()));
        }
        if is_asked {
            let mut question = [[0; 4]; 2];
            supervisor.read_exact(question.as_flattened_mut())?;
            let [signal, sender] = question;
            let matches = |(from, at): (_, Instant)| from == sender && at.elapsed() < REMEMBER_FOR;
            supervisor.write_all(&[latest.remove(&signal).is_some_and(matches).into()])?;
        }
    }
}
