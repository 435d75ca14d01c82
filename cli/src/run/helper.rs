//! The processes that `run` starts besides the command. Each is this program, under another name.

use std::ffi::CString;
use std::process::ExitCode;

use anyhow::Result;

use super::{group_signals, member, standby, supervisor};

const HELPERS: [Helper; 4] = [
    Helper { name: member::PROCESS_NAME, main: member::main },
    Helper { name: standby::PROCESS_NAME, main: standby::main },
    Helper { name: supervisor::LAUNCHER_NAME, main: supervisor::launch },
    Helper { name: group_signals::PROCESS_NAME, main: group_signals::main },
];

pub struct Helper {
    name: &'static str,
    main: fn() -> Result<ExitCode>,
}

impl Helper {
    pub fn of_this_process() -> Option<Helper> {
        let name = std::env::args_os().next()?;
        HELPERS.into_iter().find(|helper| name == helper.name)
    }

    pub fn main(self) -> Result<ExitCode> {
        // Otherwise `top` would show the process as "exe".
        nix::sys::prctl::set_name(&CString::new(self.name)?)?;
        (self.main)()
    }
}
