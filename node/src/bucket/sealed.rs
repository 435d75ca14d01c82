//! The bucket's small objects: a line that names the format, a BLAKE3 hash, then MessagePack.

use std::io;
use std::time::SystemTime;

use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::objects::Bucket;
use crate::encoding::{decode, encode};

const FORMAT: &[u8] = b"tpucache 1\n";
/// Room for the record of the largest entry.
const MOST_BYTES: u64 = 32 << 20;

impl Bucket {
    pub async fn write(&self, path: &Path, value: &impl Serialize) -> io::Result<()> {
        self.check_writable()?;
        let body = encode(value);
        let object = [FORMAT, blake3::hash(&body).as_bytes(), &body].concat();
        self.request(self.store.put(path, object.into())).await.map(drop)
    }

    /// `None` for an object that is damaged, or not of this format.
    pub async fn read<T: DeserializeOwned>(&self, path: &Path) -> io::Result<Option<T>> {
        Ok(self.read_dated(path).await?.map(|(value, _)| value))
    }

    /// With the time at which it was written, by the store's clock.
    pub async fn read_dated<T: DeserializeOwned>(
        &self,
        path: &Path,
    ) -> io::Result<Option<(T, SystemTime)>> {
        let object = self.request(self.store.get(path)).await?;
        let written = object.meta.last_modified.into();
        let value = match object.meta.size {
            ..=MOST_BYTES => unseal(&self.request(object.bytes()).await?),
            _ => None,
        };
        if value.is_none() {
            tracing::warn!(object = ?path.as_ref(), "passing over a damaged or foreign object");
        }
        Ok(value.map(|value| (value, written)))
    }
}

fn unseal<T: DeserializeOwned>(object: &[u8]) -> Option<T> {
    let (hash, body) = object.strip_prefix(FORMAT)?.split_first_chunk::<32>()?;
    (blake3::hash(body) == *hash).then(|| decode(body).ok())?
}
