//! The control socket, over which each `run` tells the node that it is using it.
//!
//! A caller sends one [`Request`]. The node answers with its settings and then stays until the
//! caller hangs up, or else it hangs up itself as it exits. So a caller that has an answer has a
//! node, and one that has none tries again.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tpucache_node::Settings;
use tpucache_proto::socket_path::SocketPath;

use crate::storage::Wishes;

pub const SOCKET_NAME: &str = "run.sock";
const MESSAGE_BYTES: u64 = 64 << 10;
const GONE_WITHIN: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Use the node. If it has other settings or credentials and no other user, it exits instead.
    Use { wishes: Wishes, credentials: String },
    /// Exit, unless a command is using the node.
    MakeWay,
}

impl Request {
    pub fn is_met_by(&self, settings: &Settings) -> bool {
        let Request::Use { wishes, credentials } = self else { return false };
        wishes.over(settings.clone()) == *settings
            && (settings.object_store.is_none() || *credentials == own_credentials())
    }
}

/// A digest of the variables with which this process would reach an object store.
pub fn own_credentials() -> String {
    let of_a_store = |name: &[u8]| name.starts_with(b"AWS_") || name.starts_with(b"GOOGLE_");
    let mut variables: Vec<_> =
        std::env::vars_os().filter(|(name, _)| of_a_store(name.as_bytes())).collect();
    variables.sort();
    blake3::hash(format!("{variables:?}").as_bytes()).to_string()
}

/// Returns once the node that a `run` has left on the directory has exited, or has declined to.
pub async fn make_way(data_dir: &Path) {
    drop(tokio::time::timeout(GONE_WITHIN, ask(data_dir, &Request::MakeWay)).await);
}

pub async fn ask(data_dir: &Path, request: &Request) -> io::Result<(Settings, Connection)> {
    let socket = SocketPath::new(&data_dir.join(SOCKET_NAME))?;
    let mut node = Connection(UnixStream::connect(&socket).await?);
    node.send(request).await?;
    Ok((node.receive().await?, node))
}

/// Carries one line of JSON each way.
pub struct Connection(pub UnixStream);

impl Connection {
    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.0.write_all((serde_json::to_string(message)? + "\n").as_bytes()).await
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = String::new();
        BufReader::new((&mut self.0).take(MESSAGE_BYTES)).read_line(&mut line).await?;
        Ok(serde_json::from_str(&line)?)
    }

    pub async fn closed(&mut self) {
        drop(self.0.read_u8().await);
    }
}
