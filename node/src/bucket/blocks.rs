//! `blocks/` has an object for each block, and `unblocked/` a mark that tells a lifted one from a
//! lost one.

use std::io;

use object_store::path::Path;
use tpucache_core::catalog::Block;
use tpucache_core::{Digest, InTeam};

use super::objects::Bucket;
use crate::seams::disk::if_present;

pub const FOLDER: &str = "blocks";
const UNBLOCKED: &str = "unblocked";

pub fn path(id: InTeam<Digest>) -> Path {
    place(FOLDER, id)
}

fn place(folder: &str, InTeam { team, name }: InTeam<Digest>) -> Path {
    format!("{folder}/{}", Digest::in_team(team, &name.0)).into()
}

impl Bucket {
    pub async fn block(&self, at: &Path) -> io::Result<Option<Block>> {
        let block: Option<Block> = if_present(self.read(at).await)?.flatten();
        Ok(block.filter(|block| path(block.id()) == *at))
    }

    pub async fn write_block(&self, block: &Block) -> io::Result<()> {
        self.delete(&place(UNBLOCKED, block.id())).await?;
        self.write(&path(block.id()), block).await
    }

    pub async fn delete_block(&self, id: InTeam<Digest>) -> io::Result<()> {
        self.write(&place(UNBLOCKED, id), &()).await?;
        self.delete(&path(id)).await
    }

    pub async fn was_unblocked(&self, id: InTeam<Digest>) -> io::Result<bool> {
        self.has(&place(UNBLOCKED, id)).await
    }
}
