//! Takes in the bytes of a put: cuts them into blobs, hashes them and stores them.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt};
use tpucache_core::chunks::Outliner;
use tpucache_core::{Blob, Digest, Error, Programs, Result};

use crate::evictor::Evictor;
use crate::seams::threads::blocking;
use crate::store::{Draft, Finished, Hold, OffThread, Reservation, disk_error};

const STALL: Duration = Duration::from_secs(30);
/// How much is taken from the worker while the last pieces are being written.
const READ_AHEAD_BYTES: usize = 512 << 10;

/// Blobs that are in the store, and stay there while this lives.
pub(super) struct Received {
    pub programs: Programs<Blob>,
    pub holds: Vec<Hold>,
    /// Their sync, which goes on whatever becomes of the put.
    pub sync: BoxFuture<'static, io::Result<()>>,
}

/// If this fails or is dropped, no file is left and none has been evicted.
pub(super) async fn receive(
    evictor: &Arc<Evictor>,
    sizes: Programs<u64>,
    data: impl Stream<Item = Result<Bytes>> + Unpin,
) -> Result<Received> {
    let mut incoming = Incoming { data, pieces: VecDeque::new(), bytes: 0, end: None };
    let mut upload = OffThread(Some(Box::new(Upload::new(evictor.clone(), sizes))));
    loop {
        while incoming.has_room() && incoming.read().now_or_never().is_some() {}
        let (mut writer, end) = (upload.0.take().expect("it is put back"), incoming.end.clone());
        writer.pieces.extend(incoming.pieces.drain(..));
        incoming.bytes = 0;
        // A failed upload is dropped there, so its drafts are gone before the caller hears of it.
        let mut writing = std::pin::pin!(blocking(move || writer.write(end)));
        let progress = loop {
            tokio::select! {
                biased;
                progress = &mut writing => break progress?,
                () = incoming.read(), if incoming.has_room() => {}
            }
        };
        match progress {
            Progress::Stored(received) => return Ok(received),
            Progress::NeedsBytes(writer) => {
                upload = writer;
                if incoming.pieces.is_empty() && incoming.end.is_none() {
                    incoming.read_in_time().await;
                }
            }
            Progress::NeedsRoom(writer, size) => {
                upload = writer;
                let room = evictor.make_room(size).await;
                upload.0.as_mut().expect("it is back").room = Some(room);
            }
        }
    }
}

/// What the worker has sent, and the writer has yet to get.
struct Incoming<S> {
    data: S,
    pieces: VecDeque<Bytes>,
    bytes: usize,
    end: Option<Result<()>>,
}

impl<S: Stream<Item = Result<Bytes>> + Unpin> Incoming<S> {
    fn has_room(&self) -> bool {
        self.end.is_none() && self.bytes < READ_AHEAD_BYTES
    }

    /// Safe to cancel.
    async fn read(&mut self) {
        match self.data.next().await.transpose() {
            Ok(Some(piece)) => {
                self.bytes += piece.len().max(1);
                self.pieces.push_back(piece);
            }
            end => self.end = Some(end.map(drop)),
        }
    }

    async fn read_in_time(&mut self) {
        if tokio::time::timeout(STALL, self.read()).await.is_err() {
            self.end =
                Some(Err(Error::unavailable(format!("the upload sent nothing for {STALL:?}"))));
        }
    }
}

enum Progress {
    NeedsBytes(OffThread<Box<Upload>>),
    /// The disk is full just now, for a blob of this size.
    NeedsRoom(OffThread<Box<Upload>>, u64),
    Stored(Received),
}

struct Upload {
    evictor: Arc<Evictor>,
    sizes: Programs<u64>,
    /// The sizes of the parts that have not been begun.
    ahead: VecDeque<u64>,
    pieces: VecDeque<Bytes>,
    /// What came of waiting for room for the next part.
    room: Option<io::Result<Reservation>>,
    /// The part that is being written, and how many of its bytes are still to come.
    current: Option<(Draft, Outliner, u64)>,
    blobs: Vec<Blob>,
    distinct: HashSet<Digest>,
    distinct_bytes: u64,
    holds: Vec<Hold>,
    drafts: Vec<Finished>,
}

impl Upload {
    fn new(evictor: Arc<Evictor>, sizes: Programs<u64>) -> Upload {
        Upload {
            evictor,
            ahead: sizes.parts().copied().filter(|&size| size > 0).collect(),
            sizes,
            pieces: VecDeque::new(),
            room: None,
            current: None,
            blobs: Vec::new(),
            distinct: HashSet::new(),
            distinct_bytes: 0,
            holds: Vec::new(),
            drafts: Vec::new(),
        }
    }

    /// Writes the pieces that are at hand. `end` is how the upload has ended, if it has. Blocks.
    fn write(mut self: Box<Self>, end: Option<Result<()>>) -> Result<Progress> {
        let has_ended = end.transpose()?.is_some();
        loop {
            while self.pieces.pop_front_if(|piece| piece.is_empty()).is_some() {}
            if let Some((draft, outliner, left)) = &mut self.current {
                let Some(piece) = self.pieces.front_mut() else { break };
                let bytes = piece.split_to((*left).min(piece.len() as u64) as usize);
                outliner.update(&bytes);
                draft.append(&bytes).map_err(disk_error)?;
                *left -= bytes.len() as u64;
                if let Some((draft, outliner, _)) = self.current.take_if(|(.., left)| *left == 0) {
                    self.finish_part(draft, outliner)?;
                }
            } else if let Some(&size) = self.ahead.front() {
                let Some(room) =
                    self.room.take().or_else(|| self.evictor.reserve_free_room(size).map(Ok))
                else {
                    return Ok(Progress::NeedsRoom(OffThread(Some(self)), size));
                };
                let draft = room.and_then(|it| self.evictor.inventory.store.draft(it));
                let mut draft = draft.map_err(disk_error)?;
                draft.sync_alongside();
                draft.gather_writes(size).map_err(disk_error)?;
                self.current =
                    self.ahead.pop_front().map(|size| (draft, Outliner::default(), size));
            } else if self.pieces.is_empty() {
                break;
            } else {
                return Err(Error::invalid("the upload has more bytes than its header announced"));
            }
        }
        match self.current {
            _ if !has_ended => Ok(Progress::NeedsBytes(OffThread(Some(self)))),
            Some(_) => Err(Error::invalid(
                "the upload ended before all the bytes that its header announced",
            )),
            None => self.store().map(Progress::Stored),
        }
    }

    fn finish_part(&mut self, draft: Draft, outliner: Outliner) -> Result<()> {
        let (store, outline) = (&self.evictor.inventory.store, Arc::new(outliner.finish()));
        let blob = outline.blob();
        self.blobs.push(blob);
        if self.distinct.insert(blob.digest) {
            self.distinct_bytes += blob.size;
            check_fits(store.capacity, self.distinct_bytes)?;
            self.holds.push(store.hold(blob.digest));
            self.drafts.push(draft.finish(outline).map_err(disk_error)?);
        }
        Ok(())
    }

    fn store(self) -> Result<Received> {
        let (size, capacity) = (self.distinct_bytes, self.evictor.inventory.store.capacity);
        let pinned = self.evictor.inventory.pinned_bytes(|digest| self.distinct.contains(&digest));
        if size > 0 && size + pinned > capacity {
            return Err(Error::ResourceExhausted(format!(
                "a value of {size} bytes does not fit: pinned entries take {} of the node's capacity of {}",
                ByteSize(pinned),
                ByteSize(capacity)
            )));
        }
        let unsynced = self.evictor.inventory.store.admit(self.drafts).map_err(disk_error)?;
        let mut blobs = self.blobs.into_iter();
        let programs = self.sizes.map(|&size| {
            if size > 0 { blobs.next().expect("one for each part") } else { Blob::default() }
        });
        Ok(Received { programs, holds: self.holds, sync: blocking(|| unsynced.sync()).boxed() })
    }
}

pub(super) fn check_fits(capacity: u64, size: u64) -> Result<()> {
    if size > capacity {
        return Err(Error::ResourceExhausted(format!(
            "a value of {size} bytes is over the node's capacity of {} ({capacity} bytes)",
            ByteSize(capacity)
        )));
    }
    Ok(())
}
