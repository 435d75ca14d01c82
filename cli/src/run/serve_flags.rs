//! The flags of `serve`, as `run` takes them and passes them on.

use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use crate::serve::Serve;
use crate::storage::Storage;

/// The flags that were given, as words for `serve`.
pub struct ServeFlags {
    pub words: Vec<OsString>,
    /// Whether they ask for more than `run`'s own node is, which has no ports and no peers.
    pub need_serve: bool,
}

fn flags_of<T: Args>() -> Vec<Arg> {
    T::augment_args(Command::new("")).get_arguments().cloned().collect()
}

fn is_of_storage(flag: &Arg) -> bool {
    flags_of::<Storage>().iter().any(|it| it.get_id() == flag.get_id())
}

impl Args for ServeFlags {
    /// Without their variables, some of which clients read too. The node still sees them.
    fn augment_args(command: Command) -> Command {
        let others = flags_of::<Serve>().into_iter().filter(|flag| !is_of_storage(flag));
        command.args(
            others.map(|flag| flag.env(None).help_heading("For a node that is one of a cluster")),
        )
    }

    fn augment_args_for_update(command: Command) -> Command {
        ServeFlags::augment_args(command)
    }
}

impl FromArgMatches for ServeFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<ServeFlags, clap::Error> {
        let joins = std::env::var_os("TPUCACHE_JOIN").is_some_and(|peers| !peers.is_empty());
        let mut given = ServeFlags { words: Vec::new(), need_serve: joins };
        for flag in flags_of::<Serve>() {
            let (id, name) = (flag.get_id().as_str(), flag.get_long().unwrap_or_default());
            if matches.value_source(id) == Some(ValueSource::CommandLine) {
                given.need_serve |= !is_of_storage(&flag);
                for value in matches.get_raw(id).into_iter().flatten() {
                    let mut word = OsString::from(format!("--{name}"));
                    if flag.get_action().takes_values() {
                        word.extend(["=".as_ref(), value]);
                    }
                    given.words.push(word);
                }
            }
        }
        Ok(given)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        ServeFlags::from_arg_matches(matches).map(|given| *self = given)
    }
}
