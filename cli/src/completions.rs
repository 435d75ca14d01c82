//! `tpucache completions`.

use std::io::{self, Write};

use anyhow::Result;
use clap::{Args, Command};
use clap_complete::Shell;

#[derive(Args)]
#[command(after_help = "Examples:
  tpucache completions bash > ~/.local/share/bash-completion/completions/tpucache
  tpucache completions zsh > ~/.zfunc/_tpucache
  tpucache completions fish > ~/.config/fish/completions/tpucache.fish")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut program: Command) -> Result<()> {
        // The generator panics if it cannot write, as to a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut program, "tpucache", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}
