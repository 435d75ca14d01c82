//! How a client finds its node and proves itself.

use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// `unix:///PATH` or `HOST:PORT`, or several with commas, in order of preference. The latter
    /// may follow `http://`, `grpc://` or `https://`, which needs a CA.
    pub addr: Option<String>,
    /// There is no node, whatever `addr` says, so every call fails at once.
    pub without_a_node: bool,
    /// The team that an admin's token acts for.
    pub team: Option<String>,
    pub token: Option<String>,
    /// Used if there is no `token`, and reread as it rotates.
    pub token_file: Option<PathBuf>,
    /// With this, TCP connections use TLS.
    pub ca_file: Option<PathBuf>,
    /// The CA as PEM text, for a program that has it in no file. It overrides `ca_file`.
    pub ca: Option<String>,
    /// Trusts a node of any user, and sends a token without TLS. For nodes that have `--insecure`.
    pub insecure: bool,
    /// Named on the entries, leases and misses of this client.
    pub job: Option<String>,
    /// Bytes of looked-up programs to keep. Zero keeps none.
    pub memory_limit: u64,
    /// Lets a local hit block the polling thread, which saves two thread switches. It takes
    /// microseconds, or two seconds if the node hangs.
    pub may_block: bool,
    /// Called on the polling thread.
    pub on_warning: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            addr: None,
            without_a_node: false,
            team: None,
            token: None,
            token_file: None,
            ca_file: None,
            ca: None,
            insecure: false,
            job: None,
            memory_limit: 0,
            may_block: false,
            on_warning: Arc::new(|message| tracing::warn!("{message}")),
        }
    }
}

impl Options {
    /// Reads the `TPUCACHE_*` variables. An empty one counts as not set.
    pub fn from_env() -> Options {
        let raw = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let text = |name| raw(name).map(|value| value.to_string_lossy().into_owned());
        Options {
            addr: text("TPUCACHE_ADDR"),
            team: text("TPUCACHE_TEAM"),
            token: text("TPUCACHE_TOKEN"),
            token_file: raw("TPUCACHE_TOKEN_FILE").map(PathBuf::from),
            ca_file: raw("TPUCACHE_CA_FILE").map(PathBuf::from),
            insecure: text("TPUCACHE_INSECURE").is_some_and(|it| ["1", "true"].contains(&&*it)),
            job: text("TPUCACHE_JOB"),
            ..Options::default()
        }
    }

    pub(crate) fn authority(&self) -> Option<Authority> {
        self.ca.clone().map(Authority::Given).or(self.ca_file.clone().map(Authority::File))
    }
}

/// Where the CA that vouches for nodes is.
#[derive(Clone)]
pub enum Authority {
    Given(String),
    File(PathBuf),
}
