//! Keys as a worker gives them, with a constants' fingerprint that is computed only if needed.

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use lru::LruCache;
use parking_lot::Mutex;
use tpucache_core::{Error, Notes, Result};

use crate::caller::Caller;

/// A key as nodes know it, with its fingerprint computed or left out.
type Name = tpucache_core::Key;

const SESSIONS: NonZeroUsize = NonZeroUsize::new(16_384).unwrap();

/// A program's prefix and, if it has guaranteed constants, what identifies those.
///
/// A handle must be unique to its session, within which the first constants win.
#[derive(Clone, Default)]
pub struct Key {
    prefix: String,
    session_handle: String,
    fingerprint: Arc<OnceLock<String>>,
    compute: Option<Arc<dyn Fn() -> Result<String> + Send + Sync>>,
    notes: Notes,
}

impl Key {
    pub fn new(prefix: impl Into<String>) -> Key {
        Key { prefix: prefix.into(), ..Key::default() }
    }

    /// The key that a listing names.
    pub fn of(name: &Name) -> Key {
        let key = Key::new(name.prefix()).session_handle(name.session_handle());
        key.const_fingerprint(name.const_fingerprint())
    }

    pub fn session_handle(self, handle: impl Into<String>) -> Key {
        Key { session_handle: handle.into(), ..self }
    }

    pub fn const_fingerprint(self, fingerprint: impl Into<String>) -> Key {
        Key { fingerprint: Arc::new(fingerprint.into().into()), compute: None, ..self }
    }

    /// `compute` is called when a lookup by the session misses, and its answer is kept.
    pub fn lazy_const_fingerprint(
        self,
        compute: impl Fn() -> Result<String> + Send + Sync + 'static,
    ) -> Key {
        Key { fingerprint: Arc::default(), compute: Some(Arc::new(compute)), ..self }
    }

    /// Kept on the entry for people to read. It is no part of the key's identity.
    pub fn session_id(self, id: i64) -> Key {
        self.note("session_id", (id != 0).then(|| id.to_string()))
    }

    /// Kept on the entry for people to read. It is no part of the key's identity.
    pub fn debug_string(self, text: &str) -> Key {
        self.note("debug_string", (!text.is_empty()).then(|| tpucache_core::limits::abridge(text)))
    }

    /// `prefix|session_handle|fingerprint`, or just the prefix. It computes a lazy fingerprint.
    pub fn printed(&self) -> Result<String> {
        self.in_full().map(|name| name.to_string())
    }

    fn note(mut self, name: &str, note: Option<String>) -> Key {
        self.notes.extend(note.map(|note| (name.into(), note)));
        self
    }

    pub(crate) fn notes(&self) -> &Notes {
        &self.notes
    }

    pub(crate) fn has_session(&self) -> bool {
        !self.session_handle.is_empty()
    }

    /// Checks the parts that are known without computing anything.
    pub(crate) fn check(&self) -> Result<()> {
        self.with_fingerprint(self.fingerprint.get().cloned()).map(drop)
    }

    /// The key with its fingerprint, computed now if need be.
    pub(crate) fn in_full(&self) -> Result<Name> {
        if let (None, Some(compute)) = (self.fingerprint.get(), &self.compute) {
            drop(self.fingerprint.set(compute()?));
        }
        self.with_fingerprint(self.fingerprint.get().cloned())
    }

    fn with_fingerprint(&self, fingerprint: Option<String>) -> Result<Name> {
        Name::new(self.prefix.clone(), self.session_handle.clone(), fingerprint.unwrap_or_default())
    }
}

impl<T: Into<String>> From<T> for Key {
    fn from(prefix: T) -> Key {
        Key::new(prefix)
    }
}

/// The fingerprint by which each session found an entry that an earlier session had put.
pub(crate) struct Sessions(Mutex<LruCache<(String, String), String>>);

impl Default for Sessions {
    fn default() -> Sessions {
        Sessions(Mutex::new(LruCache::sparse(SESSIONS)))
    }
}

impl Sessions {
    /// The key to try before any fingerprint is computed, unless that is the full key anyway.
    pub fn first_try(&self, key: &Key) -> Result<Option<Name>> {
        if !key.has_session() {
            return Ok(None);
        }
        let remembered =
            self.0.lock().get(&(key.prefix.clone(), key.session_handle.clone())).cloned();
        let differs = match key.fingerprint.get() {
            Some(known) => remembered.as_ref().is_some_and(|remembered| remembered != known),
            None => remembered.is_some() || key.compute.is_some(),
        };
        differs.then(|| key.with_fingerprint(remembered)).transpose()
    }

    /// Remembers the fingerprint of a key that found an entry, for the session's next lookup.
    pub fn found_by(&self, name: &Name) {
        if !name.session_handle().is_empty() && !name.const_fingerprint().is_empty() {
            self.0.lock().put(
                (name.prefix().into(), name.session_handle().into()),
                name.const_fingerprint().into(),
            );
        }
    }

    /// Tries a key by its session, and then by its constants.
    pub async fn by_either_name<T, F>(
        &self,
        caller: &Caller,
        key: &Key,
        attempt: impl Fn(Caller, Name) -> F,
    ) -> Result<Option<T>>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        let mut caller = caller.clone();
        if let Some(name) = self.first_try(key)? {
            match attempt(caller.uncounted(), name).await {
                Ok(None) => {}
                // The miss cannot be confirmed, but the constants may still give a local hit.
                Err(Error::Unavailable(_)) => caller = caller.impatient(),
                answer => return answer,
            }
        }
        let name = key.in_full()?;
        Ok(attempt(caller, name.clone()).await?.inspect(|_| self.found_by(&name)))
    }
}
