//! Room on a disk.

use serde::{Deserialize, Serialize};

use crate::Blob;

/// Small blobs run out of files before they run out of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Space {
    pub bytes: u64,
    pub files: u64,
}

impl Space {
    pub fn of_bytes(bytes: u64) -> Space {
        Space { bytes, files: 0 }
    }

    pub fn is_none(self) -> bool {
        self == Space::default()
    }

    /// What is left to free once these blobs have gone from a disk with such blocks.
    pub fn less(self, blobs: impl IntoIterator<Item = Blob>, block_bytes: u64) -> Space {
        blobs.into_iter().fold(self, |left, blob| Space {
            bytes: left.bytes.saturating_sub(blob.size.next_multiple_of(block_bytes)),
            files: left.files.saturating_sub(1),
        })
    }
}

/// How much of its disk a node leaves to the host.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeepFree {
    Bytes(u64),
    /// Of the bytes and of the inodes alike, since the kubelet watches both.
    Percent(f64),
}

impl Default for KeepFree {
    fn default() -> KeepFree {
        KeepFree::Bytes(0)
    }
}

impl KeepFree {
    pub fn of(self, disk: Space) -> Space {
        match self {
            KeepFree::Bytes(bytes) => Space::of_bytes(bytes),
            KeepFree::Percent(percent) => {
                let share = |all: u64| (all as f64 * percent / 100.0) as u64;
                Space { bytes: share(disk.bytes), files: share(disk.files) }
            }
        }
    }
}
