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

use super::format;
use super::types::{LogId, Membership, Snapshot, SnapshotMeta};
use crate::encoding::damaged;
use crate::seams::disk::Disk;

/// All of its methods block.
pub struct Snapshots {
    disk: Disk,
    path: PathBuf,
    /// A snapshot that was being built must not overwrite a newer one from the leader.
    newest: Mutex<Option<LogId>>,
}

impl Snapshots {
    pub fn new(disk: &Disk, folder: &Path) -> Snapshots {
        Snapshots { disk: disk.clone(), path: folder.join("snapshot"), newest: Mutex::new(None) }
    }

    /// Damage is `InvalidData`, and so is the loss of a file that has been seen.
    pub fn load(&self) -> io::Result<Option<Snapshot>> {
        let mut newest = self.newest.lock();
        let Some(bytes) = self.disk.read(&self.path)? else {
            return newest.map_or(Ok(None), |_| Err(damaged("the snapshot is missing")));
        };
        let snapshot = read_snapshot(bytes.into())?;
        *newest = snapshot.meta.last_log_id.max(*newest);
        Ok(Some(snapshot))
    }

    pub fn save(&self, snapshot: &Snapshot) -> io::Result<()> {
        let mut newest = self.newest.lock();
        if snapshot.meta.last_log_id >= *newest {
            self.disk.write_atomically(&self.path, &snapshot.snapshot)?;
            *newest = snapshot.meta.last_log_id;
        }
        Ok(())
    }

    /// Encodes a snapshot and saves it.
    pub fn build(&self, meta: SnapshotMeta, image: &Image) -> io::Result<Snapshot> {
        // A buffer that doubled as it filled would be the peak of a big node's memory.
        let last = self.disk.stat(&self.path)?.map_or(0, |file| file.size as usize);
        let snapshot = encode(meta, image, Vec::with_capacity(last + last / 2))?;
        self.save(&snapshot).map(|()| snapshot)
    }
}

/// Checks the bytes of a snapshot. Damage is `InvalidData`.
pub fn read_snapshot(bytes: Bytes) -> io::Result<Snapshot> {
    let check = || {
        let mut decoder = zstd::Decoder::with_buffer(&bytes[..])?;
        let meta: format::SnapshotMeta = read_value(&mut decoder)?;
        io::copy(&mut decoder, &mut io::sink()).map(|_| meta.into())
    };
    let meta = check().map_err(|error| damaged(format!("the snapshot is unreadable: {error}")))?;
    Ok(Snapshot { meta, snapshot: bytes })
}

fn encode(meta: SnapshotMeta, image: &Image, buffer: Vec<u8>) -> io::Result<Snapshot> {
    let mut encoder = zstd::Encoder::new(buffer, 1)?;
    encoder.include_checksum(true)?;
    let mut writer = BufWriter::new(encoder);
    rmp_serde::encode::write_named(&mut writer, &format::SnapshotMeta::from(meta.clone()))
        .map_err(io::Error::other)?;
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
    read_value::<format::SnapshotMeta>(&mut reader)?;
    let image: Image = read_value(&mut reader)?;
    // The checksum is at the end, and nothing is trusted before it.
    io::copy(&mut reader, &mut io::sink())?;
    Ok(image.into())
}

fn read_value<T: DeserializeOwned>(reader: &mut impl Read) -> io::Result<T> {
    rmp_serde::from_read(reader).map_err(damaged)
}
