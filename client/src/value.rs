//! What goes into the cache and what comes out.

use bytes::Bytes;
use tpucache_core::{Notes, Programs, Result, Uid};

use crate::executable::Executable;

/// The programs of an entry. Plain bytes make an entry of one.
#[derive(Clone, Debug)]
pub struct Value(pub Programs<Bytes>);

impl Value {
    pub(crate) fn sizes(&self) -> Result<Programs<u64>> {
        let sizes = self.0.map(|part| part.len() as u64);
        sizes.check().map(|()| sizes)
    }

    pub(crate) fn into_first(self) -> Executable {
        Executable::Bytes(self.0.main.into_iter().next().unwrap_or_default().executable)
    }
}

impl From<Programs<Bytes>> for Value {
    fn from(programs: Programs<Bytes>) -> Value {
        Value(programs)
    }
}

impl From<Bytes> for Value {
    fn from(executable: Bytes) -> Value {
        Value(Programs::single(executable))
    }
}

impl From<Vec<u8>> for Value {
    fn from(executable: Vec<u8>) -> Value {
        Bytes::from(executable).into()
    }
}

/// A hit.
#[derive(Debug)]
#[non_exhaustive]
pub struct Found {
    pub uid: Uid,
    pub notes: Notes,
    pub executable: Executable,
}
