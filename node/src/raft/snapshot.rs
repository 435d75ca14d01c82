//! The snapshot file: one checksummed zstd frame of Raft's position and then the catalog.

use std::collections::BTreeSet;
use std::io::{self, BufReader, BufWriter, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use openraft::vote::RaftLeaderId;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tpucache_core::NodeId;
use tpucache_core::catalog::{Catalog, Image};

use super::{LogId, Membership, Snapshot, SnapshotMeta};
use crate::data_dir::{read_if_present, write_atomically};
use crate::encoding::damaged;

/// All of its methods block.
pub struct Snapshots {
    path: PathBuf,
    /// A snapshot that was being built must not overwrite a newer one from the leader.
    newest: Mutex<Option<LogId>>,
}

impl Snapshots {
    pub fn new(folder: &Path) -> Snapshots {
        Snapshots { path: folder.join("snapshot"), newest: Mutex::new(None) }
    }

    /// Damage is `InvalidData`, and so is the loss of a file that has been seen.
    pub fn load(&self) -> io::Result<Option<Snapshot>> {
        let mut newest = self.newest.lock();
        let Some(bytes) = read_if_present(&self.path)? else {
            return newest.map_or(Ok(None), |_| Err(damaged("the snapshot is missing")));
        };
        let check = || {
            let mut decoder = zstd::Decoder::with_buffer(&bytes[..])?;
            let meta: SnapshotMeta = read_value(&mut decoder)?;
            io::copy(&mut decoder, &mut io::sink()).map(|_| meta)
        };
        let meta =
            check().map_err(|error| damaged(format!("the snapshot is unreadable: {error}")))?;
        *newest = meta.last_log_id.max(*newest);
        Ok(Some(Snapshot { meta, snapshot: bytes.into() }))
    }

    pub fn save(&self, snapshot: &Snapshot) -> io::Result<()> {
        let mut newest = self.newest.lock();
        if snapshot.meta.last_log_id >= *newest {
            write_atomically(&self.path, &snapshot.snapshot)?;
            *newest = snapshot.meta.last_log_id;
        }
        Ok(())
    }

    /// Encodes a snapshot and saves it.
    pub fn build(&self, meta: SnapshotMeta, image: &Image) -> io::Result<Snapshot> {
        // A buffer that doubled as it filled would be the peak of a big node's memory.
        let last = self.path.metadata().map_or(0, |file| file.len() as usize);
        let snapshot = encode(meta, image, Vec::with_capacity(last + last / 2))?;
        self.save(&snapshot).map(|()| snapshot)
    }
}

fn encode(meta: SnapshotMeta, image: &Image, buffer: Vec<u8>) -> io::Result<Snapshot> {
    let mut encoder = zstd::Encoder::new(buffer, 1)?;
    encoder.include_checksum(true)?;
    let mut writer = BufWriter::new(encoder);
    rmp_serde::encode::write_named(&mut writer, &meta).map_err(io::Error::other)?;
    rmp_serde::encode::write_named(&mut writer, image).map_err(io::Error::other)?;
    Ok(Snapshot { meta, snapshot: Bytes::from(writer.into_inner()?.finish()?) })
}

/// The snapshot that an epoch begins with: a catalog, and its founder as the only voter.
pub fn encode_origin(founder: NodeId, catalog: &Catalog) -> io::Result<Snapshot> {
    let origin = Some(LogId::new(RaftLeaderId::new(0, founder), 0));
    let voters = openraft::Membership::new_with_defaults(vec![BTreeSet::from([founder])], []);
    let meta =
        SnapshotMeta { last_log_id: origin, last_membership: Membership::new(origin, voters) };
    encode(meta, &catalog.into(), Vec::new())
}

pub fn decode_catalog(bytes: &[u8]) -> io::Result<Catalog> {
    let mut reader = BufReader::new(zstd::Decoder::with_buffer(bytes)?);
    read_value::<SnapshotMeta>(&mut reader)?;
    let image: Image = read_value(&mut reader)?;
    // The checksum is at the end, and nothing is trusted before it.
    io::copy(&mut reader, &mut io::sink())?;
    Ok(image.into())
}

fn read_value<T: DeserializeOwned>(reader: &mut impl Read) -> io::Result<T> {
    rmp_serde::from_read(reader).map_err(damaged)
}
