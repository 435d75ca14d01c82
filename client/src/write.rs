//! Putting entries: by a hot call if the value is small, and otherwise in pieces over gRPC.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{Stream, stream};
use tokio::sync::{Semaphore, watch};
use tpucache_core::notes::{JOB, compile_time};
use tpucache_core::{Error, Notes, Result, Uid, limits};
use tpucache_proto::PIECE_BYTES;
use tpucache_proto::local::INLINE_BYTES;
use tpucache_proto::v1::local_request::{Call, Put};
use tpucache_proto::v1::local_response::Answer;
use tpucache_proto::v1::put_request::Part;
use tpucache_proto::v1::{PutHeader, PutRequest, PutResponse};

use crate::caller::Caller;
use crate::failure::found;
use crate::key::{Key, Sessions};
use crate::request_id::new_request_id;
use crate::slack;
use crate::value::Value;

/// All calls share one connection, whose window a few large uploads would fill.
const LARGE_AT_ONCE: usize = 16;
/// How many slow puts may continue after their callers have stopped waiting.
const IN_BACKGROUND: usize = 64;
const HOT_PUT_WITHIN: Duration = Duration::from_millis(500);
const LARGE_BYTES: usize = 32 << 10;

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PutOptions {
    /// Return without waiting for a second node to hold the value.
    pub no_wait: bool,
    pub notes: Notes,
    /// Replace the key's entry if it has this uid.
    pub replaces: Option<Uid>,
    /// Is told how many bytes of a large value have been sent. A new attempt counts from zero.
    pub sent: Option<watch::Sender<u64>>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EntryInfo {
    pub uid: Uid,
    /// One for each core.
    pub proto_keys: Vec<String>,
    /// False if the key was taken. The old value stays.
    pub created: bool,
    /// Whether a second node holds the value.
    pub durable: bool,
}

/// Sends values to a node, and bounds how many are under way.
pub struct Writer {
    sessions: Arc<Sessions>,
    large_uploads: Semaphore,
    background_puts: Arc<Semaphore>,
}

impl Writer {
    pub fn new(sessions: Arc<Sessions>) -> Writer {
        let background_puts = Arc::new(Semaphore::new(IN_BACKGROUND));
        Writer { sessions, large_uploads: Semaphore::new(LARGE_AT_ONCE), background_puts }
    }

    /// A put that outlasts the caller's slack is an error, but goes on in the background.
    pub async fn put(
        self: &Arc<Self>,
        caller: &Caller,
        key: &Key,
        value: &Value,
        options: PutOptions,
    ) -> Result<EntryInfo> {
        let Some(slack) = caller.slack() else {
            return self.put_and_wait(caller, key, value, options).await;
        };
        let free =
            slack::free_for(value.sizes()?.parts().sum()) + compile_time(&options.notes) / 20;
        let (writer, owned, started) = (self.clone(), caller.clone(), Instant::now());
        let (key, value) = (key.clone(), value.clone());
        let mut put =
            Box::pin(async move { writer.put_and_wait(&owned, &key, &value, options).await });
        let in_time = tokio::time::timeout(slack + free, &mut put).await;
        caller.spend_slack(started.elapsed().saturating_sub(free));
        in_time.unwrap_or_else(|_| {
            if let Ok(turn) = self.background_puts.clone().try_acquire_owned() {
                tokio::spawn(async move { drop((put.await, turn)) });
            }
            Err(Error::unavailable("the node is slow to store programs, so nothing waits for it"))
        })
    }

    async fn put_and_wait(
        &self,
        caller: &Caller,
        key: &Key,
        value: &Value,
        options: PutOptions,
    ) -> Result<EntryInfo> {
        let mut notes = key.notes().clone();
        notes.extend(caller.job().map(|job| (JOB.into(), job.into())));
        notes.extend(options.notes);
        limits::check_notes(&notes)?;
        let header = PutHeader {
            notes,
            replaces: options.replaces.map_or(0, |uid| uid.0),
            no_wait: options.no_wait,
            request_id: new_request_id(),
            impatient: caller.impatient,
            ..(&value.sizes()?).into()
        };
        let sessions = &self.sessions;
        if let Some(name) = sessions.first_try(key)?.filter(|_| options.replaces.is_none())
            && let Some(taken) = found(
                self.upload(
                    caller,
                    PutHeader { key: Some((&name).into()), probe: true, ..header.clone() },
                    &[],
                    None,
                )
                .await,
            )?
        {
            return Ok(taken);
        }
        let name = key.in_full()?;
        let parts: Vec<Bytes> = value.0.parts().cloned().collect();
        let header = PutHeader { key: Some((&name).into()), ..header };
        let info = self.upload(caller, header, &parts, options.sent.as_ref()).await?;
        sessions.found_by(&name);
        Ok(info)
    }

    async fn upload(
        &self,
        caller: &Caller,
        header: PutHeader,
        parts: &[Bytes],
        sent: Option<&watch::Sender<u64>>,
    ) -> Result<EntryInfo> {
        let response = match Self::upload_nearby(caller, &header, parts).await {
            Some(response) => response,
            None => self.upload_in_pieces(caller, header, parts, sent).await?,
        };
        Ok(EntryInfo {
            uid: Uid(response.uid),
            proto_keys: response.proto_keys,
            created: response.created,
            durable: response.durable,
        })
    }

    /// A small value of one program takes a hot call.
    async fn upload_nearby(
        caller: &Caller,
        header: &PutHeader,
        parts: &[Bytes],
    ) -> Option<PutResponse> {
        let [data, metadata @ ..] = parts else { return None };
        let is_small = data.len() as u64 <= INLINE_BYTES && header.main.len() == 1;
        // A hot call blocks and cannot move to the background, so there must be slack to spare.
        let may_wait = caller.slack().is_none_or(|slack| slack >= HOT_PUT_WITHIN);
        if !is_small || !may_wait || !metadata.iter().all(Bytes::is_empty) {
            return None;
        }
        let put = Put { header: Some(header.clone()), data: data.clone() };
        let (Answer::Put(response), _) = caller.ask_nearby(Call::Put(put)).await? else {
            return None;
        };
        Some(response)
    }

    async fn upload_in_pieces(
        &self,
        caller: &Caller,
        header: PutHeader,
        parts: &[Bytes],
        sent: Option<&watch::Sender<u64>>,
    ) -> Result<PutResponse> {
        let _turn = match parts.iter().map(Bytes::len).sum() {
            ..LARGE_BYTES => None,
            _ => Some(self.large_uploads.acquire().await),
        };
        let pieces = parts.iter().flat_map(|part| {
            part.chunks(PIECE_BYTES).map(|piece| Part::Data(part.slice_ref(piece)))
        });
        let messages: &Vec<PutRequest> = &[Part::Header(header)]
            .into_iter()
            .chain(pieces)
            .map(|part| PutRequest { part: Some(part) })
            .collect();
        caller
            .unary(
                |mut grpc| async move { grpc.put(counted(messages.clone(), sent.cloned())).await },
            )
            .await
    }
}

fn counted(
    messages: Vec<PutRequest>,
    sent: Option<watch::Sender<u64>>,
) -> impl Stream<Item = PutRequest> + Send {
    let mut bytes = 0;
    let count = move |message: &PutRequest| {
        if let (Some(sent), Some(Part::Data(piece))) = (&sent, &message.part) {
            bytes += piece.len() as u64;
            sent.send_replace(bytes);
        }
    };
    stream::iter(messages.into_iter().inspect(count))
}
