//! A real node in this process, with the real client on its socket.

mod client_memory;
mod client_puts;
mod lookup;

use bytes::Bytes;
use tempfile::TempDir;
use tpucache_client::{Client, Options, Program};
use tpucache_node::{Config, Daemon};

struct Cache {
    daemon: Daemon,
    config: Config,
    _folder: TempDir,
}

impl Cache {
    async fn start() -> Cache {
        let folder = TempDir::new().unwrap();
        let config = Config::new(folder.path().into(), "node".into());
        Cache { daemon: Daemon::start(config.clone()).await.unwrap(), config, _folder: folder }
    }

    fn client(&self, memory_limit: u64) -> Client {
        let mut options = Options::default();
        options.addr = Some(format!("unix://{}", self.config.socket.display()));
        options.memory_limit = memory_limit;
        Client::new(options).unwrap()
    }
}

fn program(executable: impl Into<Bytes>) -> Program<Bytes> {
    Program { executable: executable.into(), ..Program::default() }
}
