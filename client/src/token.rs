//! The token that a client sends with each call.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tpucache_core::{Error, Result};
use tpucache_proto::token;

use crate::options::Options;

const REREAD_AFTER: Duration = Duration::from_secs(1);

pub enum Token {
    /// Empty for none.
    Given(String),
    File {
        path: PathBuf,
        read: Mutex<Option<(String, Instant)>>,
    },
}

impl Token {
    pub fn new(options: &Options) -> Token {
        match (&options.token, &options.token_file) {
            (None, Some(path)) => Token::File { path: path.clone(), read: Mutex::new(None) },
            (given, _) => Token::Given(
                given
                    .as_deref()
                    .and_then(|text| token::parse(text).next())
                    .unwrap_or_default()
                    .into(),
            ),
        }
    }

    pub fn get(&self) -> Result<String> {
        let (path, read) = match self {
            Token::Given(token) => return Ok(token.clone()),
            Token::File { path, read } => (path, &mut *read.lock()),
        };
        if let Some((token, _)) = read.as_ref().filter(|(_, at)| at.elapsed() < REREAD_AFTER) {
            return Ok(token.clone());
        }
        let fresh =
            std::fs::read_to_string(path).map_err(|error| error.to_string()).and_then(|text| {
                token::parse(&text).next().map(String::from).ok_or("it holds no token".into())
            });
        // A file that is being replaced leaves the last token in use.
        let token = fresh.or_else(|why| {
            let unreadable = || {
                Error::PermissionDenied(format!(
                    "cannot read a token from {}: {why}",
                    path.display()
                ))
            };
            read.take().map(|(last, _)| last).ok_or_else(unreadable)
        })?;
        Ok(read.insert((token, Instant::now())).0.clone())
    }
}
