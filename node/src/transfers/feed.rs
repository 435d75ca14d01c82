//! The pieces of one blob as a reader gets them, and the links that it keeps open for the next.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tpucache_core::chunks::Outline;
use tpucache_core::uplink::SILENCE;
use tpucache_core::window::Window;
use tpucache_core::{Blob, Member, NodeId};

use super::piece::{Chunk, Piece, RUN, RUNS_AT_ONCE, Request, SPARE_LINK_LASTS, check};
use crate::peers::{Link, Peers, Purpose};
use crate::seams::clock::{instant, within};
use crate::seams::threads::blocking;

/// Time for a source to verify the largest blob, or to find another source of its own.
const SOON_WITHIN: Duration = Duration::from_secs(30);
const MOST_SPARE_LINKS: usize = 32;

/// Links whose last blob is done, the oldest first. A new one takes three round trips to open.
#[derive(Default)]
pub(super) struct SpareLinks(Mutex<VecDeque<(NodeId, Link, Instant)>>);

pub struct Feed {
    link: Link,
    /// The piece that has shown the link to be alive.
    first: Option<Piece>,
    /// Absent for the bucket, and for a source of protocol 2.
    pacing: Option<(Window, NodeId, Arc<SpareLinks>)>,
}

impl From<Link> for Feed {
    fn from(link: Link) -> Feed {
        Feed { link, first: None, pacing: None }
    }
}

impl Feed {
    pub(super) async fn open(
        peers: &Peers,
        spares: &Arc<SpareLinks>,
        source: &Member,
        blob: Blob,
        from_chunk: usize,
    ) -> io::Result<Feed> {
        let paced = |link: Link, fetch: Option<Request>| async move {
            let window = Window::new(link.round_trip);
            let allow = Request::Allow(window.allowed());
            let mut feed =
                Feed { pacing: Some((window, source.id, spares.clone())), ..link.into() };
            for request in fetch.iter().chain([&allow]) {
                feed.link.writer.send(request).await?;
            }
            feed.first = Some(within(SILENCE, feed.link.reader.receive()).await?);
            io::Result::Ok(feed)
        };
        if let Some(link) = spares.take(source.id) {
            match paced(link, Some(Request::Fetch { blob, from_chunk })).await {
                // The source has closed it, perhaps by a restart.
                Err(error) if error.kind() != io::ErrorKind::TimedOut => {}
                outcome => return outcome,
            }
        }
        let is_paced = source.protocol >= 3;
        let link = peers.dial(source, Purpose::Fetch { blob, from_chunk, paced: is_paced }).await?;
        if is_paced { paced(link, None).await } else { Ok(link.into()) }
    }

    /// Reads a blob to its end, only to check it.
    pub async fn verify(self, blob: Blob) -> io::Result<()> {
        self.chunks(blob, 0).await?.try_for_each(|_| async { Ok(()) }).await
    }

    /// The checked chunks, of which the first is chunk `first`.
    pub(super) async fn chunks(
        mut self,
        blob: Blob,
        first: usize,
    ) -> io::Result<impl Stream<Item = io::Result<Chunk>>> {
        let Piece::Outline(hashes) = self.next().await? else {
            return Err(io::Error::other("it sent no outline"));
        };
        let outline = Outline::decode(blob, &hashes).map(Arc::new);
        let outline = outline.ok_or_else(|| io::Error::other("its outline is wrong"))?;
        let end = outline.chunks();
        let pieces = stream::unfold((Some(self), first), move |(feed, index)| async move {
            let mut feed = feed?;
            let piece = feed.next().await;
            let rest = match piece {
                Ok(_) if index + 1 < end => Some(feed),
                Ok(_) => {
                    feed.finish();
                    None
                }
                Err(_) => None,
            };
            Some(((piece, index), (rest, index + 1)))
        });
        let runs = pieces.ready_chunks(RUN).map(move |run| {
            let outline = outline.clone();
            let check =
                move |(piece, index): (io::Result<Piece>, _)| check(piece?, &outline, index);
            blocking(move || Vec::from_iter(run.into_iter().map(check)))
        });
        Ok(runs.buffered(RUNS_AT_ONCE).flat_map(stream::iter))
    }

    async fn next(&mut self) -> io::Result<Piece> {
        let started = instant();
        while instant() - started < SOON_WITHIN {
            let piece = match self.first.take() {
                Some(first) => first,
                None => within(SILENCE, self.link.reader.receive()).await?,
            };
            match piece {
                Piece::Soon => continue,
                Piece::Absent => return Err(io::Error::other("it does not have the blob")),
                _ => {}
            }
            let window = self.pacing.as_mut().map(|(window, ..)| window);
            if let Some(bytes) = window.and_then(|it| it.arrived(piece.size() as u64, instant())) {
                self.link.writer.send(&Request::Allow(bytes)).await?;
            }
            return Ok(piece);
        }
        Err(io::Error::other("it is making no progress"))
    }

    /// The last piece has been read.
    fn finish(self) {
        if let Some((_, source, spares)) = self.pacing {
            let mut spares = spares.0.lock();
            spares.push_back((source, self.link, instant()));
            if spares.len() > MOST_SPARE_LINKS {
                spares.pop_front();
            }
        }
    }
}

impl SpareLinks {
    fn take(&self, source: NodeId) -> Option<Link> {
        let mut spares = self.0.lock();
        spares.retain(|&(.., since)| instant() - since < SPARE_LINK_LASTS - SILENCE);
        let newest = spares.iter().rposition(|&(node, ..)| node == source)?;
        spares.remove(newest).map(|(_, link, _)| link)
    }
}
