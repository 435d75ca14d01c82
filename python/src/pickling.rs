//! A client's way to another process. Its token goes only sealed.
//!
//! The seal's key comes from `multiprocessing`, which gives it to the processes that it starts, and
//! keeps it out of every other pickle. Elsewhere, as under Ray, the process's own variables apply.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use tpucache_client::Options;

/// What a pickle holds of a client's options.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct State {
    /// Whether the address was an argument, and so holds wherever the client goes.
    is_given: bool,
    addr: Option<String>,
    sealed_token: Option<Vec<u8>>,
    token_file: Option<PathBuf>,
    ca_file: Option<PathBuf>,
    team: Option<String>,
    job: Option<String>,
    insecure: bool,
    memory_limit: u64,
}

impl State {
    pub fn of(py: Python<'_>, options: Options, is_given: bool) -> PyResult<State> {
        let Options { addr, token, token_file, ca_file, team, job, insecure, memory_limit, .. } =
            options;
        let sealed_token = token.map(|token| seal(py, token)).transpose()?;
        Ok(State {
            is_given,
            addr,
            sealed_token,
            token_file,
            ca_file,
            team,
            job,
            insecure,
            memory_limit,
        })
    }

    /// What came from variables gives way to those of this process, which may be on another host.
    pub fn into_options(self, py: Python<'_>) -> PyResult<(Options, bool)> {
        let mut options = Options::from_env();
        options.addr = if self.is_given { self.addr } else { options.addr.or(self.addr) };
        let token = self.sealed_token.map(|sealed| open(py, sealed)).transpose()?.flatten();
        options.token = token.or(options.token);
        options.token_file = options.token_file.or(self.token_file);
        options.ca_file = options.ca_file.or(self.ca_file);
        (options.team, options.job) = (self.team.or(options.team), options.job.or(self.job));
        options.insecure |= self.insecure;
        options.memory_limit = self.memory_limit;
        Ok((options, self.is_given))
    }
}

fn key(py: Python<'_>) -> PyResult<LessSafeKey> {
    let process = py.import("multiprocessing")?.call_method0("current_process")?;
    let secret: PyBackedBytes = process.getattr("authkey")?.extract()?;
    let key = blake3::derive_key("tpucache: the token of a pickled client", &secret);
    Ok(LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, &key).expect("the key has its size")))
}

/// The sealed token, and then its nonce.
fn seal(py: Python<'_>, token: String) -> PyResult<Vec<u8>> {
    let (mut sealed, mut nonce) = (token.into_bytes(), [0; NONCE_LEN]);
    getrandom::fill(&mut nonce).expect("the system has random numbers");
    let unique = Nonce::assume_unique_for_key(nonce);
    key(py)?.seal_in_place_append_tag(unique, Aad::empty(), &mut sealed).expect("a token is short");
    sealed.extend(nonce);
    Ok(sealed)
}

/// `None` in a process that `multiprocessing` has not started from the one that sealed it.
fn open(py: Python<'_>, mut sealed: Vec<u8>) -> PyResult<Option<String>> {
    let Some((sealed, nonce)) = sealed.split_last_chunk_mut() else { return Ok(None) };
    let token = key(py)?.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed);
    Ok(token.ok().and_then(|token| String::from_utf8(token.to_vec()).ok()))
}
