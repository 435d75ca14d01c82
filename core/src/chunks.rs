//! Verifying a blob chunk by chunk, against nothing but its digest.
//!
//! BLAKE3 is a tree. The hashes of its subtrees at the size of a chunk, the blob's *outline*,
//! merge into the digest, so one pass yields both, and an outline from a stranger can be checked.

use blake3::hazmat::{self, ChainingValue, HasherExt, Mode};

use crate::{Blob, Digest};

/// A power of two, as a BLAKE3 subtree must be.
pub const CHUNK_BYTES: usize = 128 << 10;

/// The hash of each chunk of a blob that is not empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outline {
    blob: Blob,
    /// Empty for a single chunk, whose hash is the digest. A store keeps the outline of every blob.
    hashes: Box<[ChainingValue]>,
}

impl Outline {
    fn new(hashes: &[ChainingValue], size: u64) -> Outline {
        let blob = Blob { digest: root(hashes), size };
        Outline { blob, hashes: if hashes.len() > 1 { hashes.into() } else { Box::default() } }
    }

    fn hashes(&self) -> &[ChainingValue] {
        if self.hashes.is_empty() {
            std::slice::from_ref(&self.blob.digest.0)
        } else {
            &self.hashes
        }
    }

    /// Accepts `hashes` only if they add up to the blob's digest.
    pub fn decode(blob: Blob, hashes: &[u8]) -> Option<Outline> {
        let (hashes, []) = hashes.as_chunks() else { return None };
        let complete = !hashes.is_empty() && hashes.len() == chunk_count(blob.size);
        complete.then(|| Outline::new(hashes, blob.size)).filter(|outline| outline.blob == blob)
    }

    pub fn encode(&self) -> &[u8] {
        self.hashes().as_flattened()
    }

    pub fn blob(&self) -> Blob {
        self.blob
    }

    pub fn chunks(&self) -> usize {
        self.hashes().len()
    }

    /// The offset and the length of a chunk.
    pub fn span(&self, index: usize) -> (u64, usize) {
        let offset = (index * CHUNK_BYTES) as u64;
        (offset, self.blob.size.saturating_sub(offset).min(CHUNK_BYTES as u64) as usize)
    }

    pub fn verifies(&self, index: usize, chunk: &[u8]) -> bool {
        if index >= self.chunks() || chunk.len() != self.span(index).1 {
            return false;
        }
        let mut hasher = chunk_hasher(index);
        hasher.update(chunk);
        self.hashes()[index] == chunk_hash(&hasher, self.chunks() == 1)
    }
}

pub fn chunk_count(size: u64) -> usize {
    size.div_ceil(CHUNK_BYTES as u64) as usize
}

/// Builds an outline from a blob's bytes, however they are cut.
#[derive(Default)]
pub struct Outliner {
    hashes: Vec<ChainingValue>,
    chunk: blake3::Hasher,
    size: u64,
}

impl Outliner {
    pub fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.chunk.count() == CHUNK_BYTES as u64 {
                self.hashes.push(self.chunk.finalize_non_root());
                self.chunk = chunk_hasher(self.hashes.len());
            }
            let room = CHUNK_BYTES - self.chunk.count() as usize;
            let (head, tail) = bytes.split_at(room.min(bytes.len()));
            self.chunk.update(head);
            self.size += head.len() as u64;
            bytes = tail;
        }
    }

    pub fn finish(mut self) -> Outline {
        self.hashes.push(chunk_hash(&self.chunk, self.hashes.is_empty()));
        Outline::new(&self.hashes, self.size)
    }
}

fn chunk_hasher(index: usize) -> blake3::Hasher {
    let mut hasher = blake3::Hasher::new();
    hasher.set_input_offset((index * CHUNK_BYTES) as u64);
    hasher
}

/// A chunk that is the whole blob is the root of the tree, which BLAKE3 hashes differently.
fn chunk_hash(hasher: &blake3::Hasher, alone: bool) -> ChainingValue {
    if alone { hasher.finalize().into() } else { hasher.finalize_non_root() }
}

fn root(hashes: &[ChainingValue]) -> Digest {
    if let [only] = hashes {
        return Digest(*only);
    }
    let (left, right) = children(hashes);
    hazmat::merge_subtrees_root(&left, &right, Mode::Hash).into()
}

fn children(hashes: &[ChainingValue]) -> (ChainingValue, ChainingValue) {
    let subtree = |hashes: &[ChainingValue]| {
        if let [only] = hashes {
            return *only;
        }
        let (left, right) = children(hashes);
        hazmat::merge_subtrees_non_root(&left, &right, Mode::Hash)
    };
    let (left, right) = hashes.split_at(hashes.len().next_power_of_two() / 2);
    (subtree(left), subtree(right))
}
