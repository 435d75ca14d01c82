//! Stands in for the command when `run` has to outlast it.
//!
//! The command stays in this process's group and on its terminal. It gets each signal once, and
//! whatever stops or kills the one does the same to the other.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use nix::sys::prctl;
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, kill, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpgid, getpgrp, getpid, getppid};
use rustix::process::{WaitOptions, WaitStatus, wait};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tpucache_client::Options;

use super::command;
use super::group_signals::{Delivery, GroupSignals};
use super::processes::this_program_as;

pub const LAUNCHER_NAME: &str = "tpucache-launch";

pub struct Supervisor {
    command: Pid,
    signals: AsyncFd<SignalFd>,
    group_signals: Option<GroupSignals>,
}

impl Supervisor {
    pub fn start(words: &[OsString], options: &Options) -> Result<Supervisor> {
        // While SIGCHLD is ignored, the kernel discards a child's exit status.
        let ignored_children = set_ignored(Signal::SIGCHLD, false);
        let all = SigSet::from_iter(Signal::iterator());
        let blocked = all.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let signals = SignalFd::with_flags(&all, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        let mut launcher = this_program_as(LAUNCHER_NAME);
        launcher.envs(command::variables(options));
        launcher.envs(options.token_file.as_ref().map(|file| ("TPUCACHE_TOKEN_FILE", file)));
        launcher.args(blocked.iter().map(|signal| format!("--blocked={signal}")));
        launcher.args(ignored_children.then_some("--ignore-children"));
        launcher.arg(getpid().to_string()).arg("--").args(words);
        let command = launcher.spawn().context("cannot start the command")?.id();
        Ok(Supervisor {
            command: Pid::from_raw(command as i32),
            signals: pollable(signals)?,
            // Without it, a signal may come twice, which is no reason to fail the command.
            group_signals: GroupSignals::start().ok(),
        })
    }

    pub async fn command_ended(&mut self) -> Result<WaitStatus> {
        loop {
            match self.next_signal().await? {
                (Signal::SIGCHLD, _) => {
                    if let Some(status) = self.reap()? {
                        return Ok(status);
                    }
                }
                (signal, delivery) => self.pass_on(signal, delivery),
            }
        }
    }

    /// Returns on SIGINT or SIGTERM. It is used after the command has ended, and drops other signals.
    pub async fn interrupted(&self) {
        let is_request_to_end = |(signal, _)| matches!(signal, Signal::SIGINT | Signal::SIGTERM);
        while !self.next_signal().await.is_ok_and(is_request_to_end) {}
    }

    async fn next_signal(&self) -> Result<(Signal, Delivery)> {
        let read = |signals: &SignalFd| {
            signals.read_signal()?.ok_or(std::io::ErrorKind::WouldBlock.into())
        };
        let info = self.signals.async_io(Interest::READABLE, read).await?;
        Ok((Signal::try_from(info.ssi_signo as i32)?, Delivery::of(&info)))
    }

    fn pass_on(&mut self, signal: Signal, delivery: Delivery) {
        let went_to_group = self.group_signals.as_mut().is_some_and(|group| group.saw(delivery));
        if !(went_to_group && getpgid(Some(self.command)) == Ok(getpgrp())) {
            _ = kill(self.command, signal);
        }
    }

    /// Returns the command's status if it has ended. It reaps any child, since a container's first
    /// process inherits all the container's orphans.
    fn reap(&self) -> Result<Option<WaitStatus>> {
        while let Some((child, status)) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED)? {
            match status.stopping_signal().map(Signal::try_from) {
                _ if child.as_raw_pid() != self.command.as_raw() => {}
                None => return Ok(Some(status)),
                // The sender of SIGSTOP will continue only the command, so this must not stop too.
                Some(Ok(Signal::SIGSTOP) | Err(_)) => {}
                Some(Ok(stop)) => raise_unblocked(stop),
            }
        }
        Ok(None)
    }
}

/// Returns the status to exit with, unless the signal that killed the command kills this too.
pub fn exit_like(status: WaitStatus) -> ExitCode {
    let Some(number) = status.terminating_signal() else {
        return ExitCode::from(status.exit_status().unwrap_or_default() as u8);
    };
    // A second core dump could replace the command's.
    _ = prctl::set_dumpable(false);
    if let Ok(signal) = Signal::try_from(number) {
        set_ignored(signal, false);
        raise_unblocked(signal);
    }
    ExitCode::from(128 + number as u8)
}

#[expect(unsafe_code, reason = "Tokio's safe constructor is deprecated")]
fn pollable(signals: SignalFd) -> std::io::Result<AsyncFd<SignalFd>> {
    // SAFETY: a `SignalFd` owns its descriptor, and keeps the same one until it is dropped.
    Ok(unsafe { AsyncFd::register(signals) }?)
}

/// Has a signal ignored, or else take its default course. Returns whether it was ignored.
#[expect(unsafe_code, reason = "there is no safe call for a signal's disposition")]
fn set_ignored(signal: Signal, ignored: bool) -> bool {
    let disposition = if ignored { SigHandler::SigIgn } else { SigHandler::SigDfl };
    // SAFETY: neither disposition runs any code, and the one that is replaced is not called.
    matches!(unsafe { nix::sys::signal::signal(signal, disposition) }, Ok(SigHandler::SigIgn))
}

/// Lets a blocked signal have its effect on this process.
fn raise_unblocked(signal: Signal) {
    let only = SigSet::from(signal);
    _ = raise(signal).and_then(|()| only.thread_unblock()).and_then(|()| only.thread_block());
}

#[derive(Parser)]
struct Launch {
    /// The signals that `run` was started with blocked.
    #[arg(long)]
    blocked: Vec<Signal>,
    /// Whether `run` was started with SIGCHLD ignored.
    #[arg(long)]
    ignore_children: bool,
    supervisor: i32,
    command: Vec<OsString>,
}

/// The supervisor's child, up to the moment at which it becomes the command.
pub fn launch() -> Result<ExitCode> {
    let Launch { blocked, ignore_children, supervisor, command } = Launch::parse();
    set_ignored(Signal::SIGCHLD, ignore_children);
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    ensure!(getppid().as_raw() == supervisor, "`run` was killed before its command started");
    SigSet::from_iter(blocked).thread_set_mask()?;
    Ok(command::exec(&command, None))
}
