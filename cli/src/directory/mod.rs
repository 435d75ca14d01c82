//! `tpucache import` and `export`, between the cache and a directory of JAX's persistent cache.
//!
//! Such a directory has a file `KEY-cache` for each program. Where JAX bounds its size, it also has
//! a `KEY-atime` for each, and a `.lockfile`.

mod export;
mod format;
mod import;
mod location;

use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};
use tpucache_client::v1::EntryInfo;

pub use self::export::Export;
pub use self::import::Import;

const PROGRAM_SUFFIX: &str = "-cache";
const LAST_USE_SUFFIX: &str = "-atime";

/// The notes that this shares with the JAX plugin.
mod notes {
    pub const SECONDS: &str = "compile_seconds";
    pub const COMPRESSION: &str = "compression";
    pub const JAX_VERSION: &str = "jax";
    /// Up to 0.10, JAX hashes its directory's path into each key. With the spellings of that path,
    /// as a JSON array, the plugin finds an imported entry for a job that sets no directory.
    pub const IMPORTED_FROM: &str = "jax_directories";
    /// The directory that the compiling job had set, and the key that stock JAX has there.
    pub const JOB_DIRECTORY: &str = "jax_directory";
    pub const KEY_IN_JOB_DIRECTORY: &str = "jax_directory_key";
}

/// The directory from which `import` has brought an entry, as its jobs knew it.
pub fn imported_from(info: &EntryInfo) -> Option<String> {
    let spellings: Vec<String> =
        serde_json::from_str(info.notes.get(notes::IMPORTED_FROM)?).ok()?;
    spellings.into_iter().next()
}

#[derive(Args)]
struct Directory {
    /// A path, or gs://…, s3://… or file://… with the store's usual variables
    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,
    /// The jobs' jax_compilation_cache_dir, if it is not DIR. Up to 0.10, JAX's keys depend on it
    #[arg(long, value_name = "DIR")]
    known_as: Option<String>,
}

impl Directory {
    /// The ways in which a job may have written the directory's path.
    fn spellings(&self) -> Vec<String> {
        if let Some(spelling) = &self.known_as {
            return vec![spelling.clone()];
        }
        let typed = self.dir.to_string_lossy().into_owned();
        let local = match typed.split_once("://") {
            None => Some(&*self.dir),
            Some((scheme, path)) => (scheme == "file").then(|| Path::new(path)),
        };
        let absolute = local.and_then(|path| std::path::absolute(path).ok());
        let mut spellings = Vec::from_iter(absolute.map(|path| path.display().to_string()));
        spellings.push(typed);
        spellings.dedup();
        spellings
    }
}
