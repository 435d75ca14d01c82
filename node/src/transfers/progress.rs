//! How far a download has come, for the workers that wait for it and the peers that read along.

use std::collections::VecDeque;
use std::ops::Range;

use tpucache_core::Result;
use tpucache_core::chunks::CHUNK_BYTES;

use super::piece::{Piece, RUN};
use crate::store::BlobFile;

/// A run is passed on before it is written, so at least that much must be kept.
const RECENT_BYTES: usize = 4 * RUN * CHUNK_BYTES;
const RECENT_PIECES: usize = 1024;

pub(super) enum Progress {
    Starting,
    /// A guess has given way before its first chunk.
    Paused,
    Arriving(Arriving),
    /// `None` if no node in reach holds the blob.
    Ended(Result<Option<BlobFile>>),
}

pub(super) struct Arriving {
    file: BlobFile,
    /// How many have been checked.
    chunks: usize,
    /// The last of those as they came, so that they are passed on without being compressed again.
    recent: VecDeque<Piece>,
    recent_bytes: usize,
    /// Whether only the sync is left to do.
    pub is_stored: bool,
    pub is_paused: bool,
}

pub(super) enum Next {
    Run(Run),
    Absent,
}

/// Some chunks that can be sent.
pub(super) struct Run {
    pub file: BlobFile,
    pub chunks: Range<usize>,
    /// Their pieces, if those are at hand. If not, they are in the file.
    pub pieces: Option<Vec<Piece>>,
}

impl Arriving {
    pub fn new(file: BlobFile) -> Arriving {
        Arriving {
            file,
            chunks: 0,
            recent: VecDeque::new(),
            recent_bytes: 0,
            is_stored: false,
            is_paused: false,
        }
    }

    pub fn push(&mut self, piece: Piece) {
        self.chunks += 1;
        self.recent_bytes += piece.size();
        self.recent.push_back(piece);
        while self.recent_bytes > RECENT_BYTES || self.recent.len() > RECENT_PIECES {
            self.recent_bytes -= self.recent.pop_front().map_or(0, |oldest| oldest.size());
        }
    }

    fn run(&self, start: usize) -> Option<Run> {
        let first_recent = self.chunks - self.recent.len();
        let end = if start < first_recent { first_recent } else { self.chunks }.min(start + RUN);
        (start < end).then(|| Run {
            file: self.file.clone(),
            chunks: start..end,
            pieces: (start >= first_recent).then(|| {
                self.recent.range(start - first_recent..end - first_recent).cloned().collect()
            }),
        })
    }
}

impl Progress {
    /// What a worker gets, once that is known. It need not wait for the sync.
    pub fn for_workers(&self) -> Option<Result<Option<BlobFile>>> {
        match self {
            Progress::Arriving(Arriving { file, is_stored: true, .. }) => {
                Some(Ok(Some(file.clone())))
            }
            _ => self.outcome(),
        }
    }

    /// How many have arrived, while that goes on.
    pub fn chunks(&self) -> usize {
        if let Progress::Arriving(arriving) = self { arriving.chunks } else { 0 }
    }

    pub fn outcome(&self) -> Option<Result<Option<BlobFile>>> {
        if let Progress::Ended(outcome) = self { Some(outcome.clone()) } else { None }
    }

    /// What follows from chunk `start`, once that is known.
    pub fn next(&self, start: usize) -> Option<Next> {
        match self {
            Progress::Starting => None,
            Progress::Arriving(arriving) => {
                arriving.run(start).map(Next::Run).or(arriving.is_paused.then_some(Next::Absent))
            }
            Progress::Ended(Ok(Some(file))) if start < file.outline.chunks() => {
                let chunks = start..file.outline.chunks().min(start + RUN);
                Some(Next::Run(Run { file: file.clone(), chunks, pieces: None }))
            }
            Progress::Paused | Progress::Ended(_) => Some(Next::Absent),
        }
    }
}
