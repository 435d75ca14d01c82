//! Finds out whether the node's database is sound, and sets it aside if not.
//!
//! A voter that has lost part of its log or its vote must never vote again under the same id, so
//! nothing is repaired: the node starts over as a new one, and keeps only its blobs.

use std::io;

use anyhow::{Context, Result, bail};
use tpucache_core::node::identity::Identity;
use tpucache_core::{Epoch, NodeId};

use crate::data_dir::{DataDir, IDENTITY_FILE};
use crate::raft;

const SET_ASIDE_IN: &str = "damaged";

/// What is wrong with the files of an epoch, if anything. A disk that fails is an error instead.
pub fn inspect(dir: &DataDir, epoch: Epoch) -> Result<Option<String>> {
    let folder = dir.path(&format!("raft/{epoch}"));
    match raft::inspect(&dir.disk, &folder) {
        Ok(()) => Ok(None),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            Ok(Some(format!("{}: {error}", folder.display())))
        }
        Err(error) => {
            Err(error).context(format!("cannot open the catalog in {}", folder.display()))
        }
    }
}

/// Who this node is, or `None` if it is new or has to become a new one. `has_peers` says whether
/// there is any node besides the given one to get the catalog from.
pub fn sound_identity(
    dir: &DataDir,
    has_peers: impl Fn(Option<NodeId>) -> bool,
) -> Result<Option<Identity>> {
    let has_log = dir.disk.list(&dir.path("raft")).is_ok_and(|epochs| !epochs.is_empty());
    let (known, damage) = match dir.read::<Identity>(IDENTITY_FILE) {
        Ok(Some(known)) => {
            let damage = known.epoch.map(|epoch| inspect(dir, epoch)).transpose()?.flatten();
            (Some(known), damage)
        }
        Ok(None) => (None, has_log.then(|| format!("{IDENTITY_FILE} is missing"))),
        Err(error) if error.is::<serde_json::Error>() => (None, Some(format!("{error:#}"))),
        Err(error) => return Err(error),
    };
    let Some(damage) = damage else { return Ok(known) };
    if !has_peers(known.as_ref().map(|known| known.node)) {
        bail!(
            "the database is damaged ({damage}), and no other node is known that has a copy. \
             Give --join if there is one. Otherwise delete {} to start again with an empty cache, \
             and restore a backup with `tpucache import FILE`",
            dir.path("").display()
        );
    }
    set_aside(dir).context("cannot set the damaged database aside")?;
    tracing::warn!(
        "the database is damaged ({damage}). It is set aside in {}, and this node rejoins as a new one",
        dir.path(SET_ASIDE_IN).display()
    );
    Ok(None)
}

/// Only the latest is kept. After a crash in between, what is left still counts as damaged.
fn set_aside(dir: &DataDir) -> Result<()> {
    dir.disk.remove(&dir.path(SET_ASIDE_IN))?;
    let folder = dir.folder(SET_ASIDE_IN)?;
    for name in ["raft", IDENTITY_FILE].into_iter().filter(|name| !dir.lacks(name)) {
        dir.disk.rename(&dir.path(name), &folder.join(name))?;
    }
    Ok(())
}
