//! Putting, removing and pinning entries.

use bytes::Bytes;
use futures::{Stream, stream};
use tokio::sync::watch;
use tpucache_core::notes::JOB;
use tpucache_core::{Notes, Result, Uid, limits};
use tpucache_proto::PIECE_BYTES;
use tpucache_proto::local::INLINE_BYTES;
use tpucache_proto::v1::local_request::{Call, Put};
use tpucache_proto::v1::local_response::Answer;
use tpucache_proto::v1::put_request::Part;
use tpucache_proto::v1::remove_request::Which;
use tpucache_proto::v1::{PinRequest, PutHeader, PutRequest, PutResponse, RemoveRequest};

use crate::read::found;
use crate::{Client, Key, Value, new_request_id};

/// All calls share one connection, whose window a few large uploads would fill.
pub(crate) const LARGE_AT_ONCE: usize = 16;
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

impl Client {
    /// Returns once a second node holds the value, or at once if there is no second node.
    pub async fn put(&self, key: &Key, value: impl Into<Value>) -> Result<EntryInfo> {
        self.put_with(key, &value.into(), PutOptions::default()).await
    }

    pub async fn put_with(
        &self,
        key: &Key,
        value: &Value,
        options: PutOptions,
    ) -> Result<EntryInfo> {
        let mut notes = key.notes().clone();
        notes.extend(self.shared.options.job.clone().map(|job| (JOB.into(), job)));
        notes.extend(options.notes);
        limits::check_notes(&notes)?;
        let header = PutHeader {
            notes,
            replaces: options.replaces.map_or(0, |uid| uid.0),
            no_wait: options.no_wait,
            request_id: new_request_id(),
            impatient: self.impatient,
            ..(&value.sizes()?).into()
        };
        let sessions = &self.shared.sessions;
        if let Some(name) = sessions.first_try(key)?.filter(|_| options.replaces.is_none())
            && let Some(taken) = found(
                self.upload(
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
        let info = self.upload(header, &parts, options.sent.as_ref()).await?;
        sessions.found_by(&name);
        Ok(info)
    }

    /// Returns whether there was an entry.
    pub async fn remove(&self, key: &Key) -> Result<bool> {
        let remove = async |client: Client, name: tpucache_core::Key| {
            Ok((client.remove_which(Which::Key((&name).into())).await? > 0).then_some(()))
        };
        Ok(self.by_either_name(key, remove).await?.is_some())
    }

    /// Removes every entry whose key starts with `prefix`, and returns how many there were.
    pub async fn remove_prefix(&self, prefix: &str) -> Result<u64> {
        limits::KEY.check(prefix.len() as u64)?;
        self.remove_which(Which::Prefix(prefix.into())).await
    }

    /// Keeps the key's entry from being evicted or expiring. Returns whether there is one.
    pub async fn pin(&self, key: &Key) -> Result<bool> {
        self.set_pinned(key, true).await
    }

    /// Returns whether the key has an entry.
    pub async fn unpin(&self, key: &Key) -> Result<bool> {
        self.set_pinned(key, false).await
    }

    async fn set_pinned(&self, key: &Key, pinned: bool) -> Result<bool> {
        let pin = async |client: Client, name: tpucache_core::Key| {
            let request =
                &PinRequest { key: Some((&name).into()), pinned, request_id: new_request_id() };
            let response = client.unary(|mut grpc| async move { grpc.pin(request.clone()).await });
            Ok(response.await?.found.then_some(()))
        };
        Ok(self.by_either_name(key, pin).await?.is_some())
    }

    async fn remove_which(&self, which: Which) -> Result<u64> {
        let request = &RemoveRequest {
            which: Some(which),
            request_id: new_request_id(),
            impatient: self.impatient,
        };
        Ok(self.unary(|mut grpc| async move { grpc.remove(request.clone()).await }).await?.removed)
    }

    async fn upload(
        &self,
        header: PutHeader,
        parts: &[Bytes],
        sent: Option<&watch::Sender<u64>>,
    ) -> Result<EntryInfo> {
        let response = match self.upload_nearby(&header, parts).await {
            Some(response) => response,
            None => self.upload_in_pieces(header, parts, sent).await?,
        };
        Ok(EntryInfo {
            uid: Uid(response.uid),
            proto_keys: response.proto_keys,
            created: response.created,
            durable: response.durable,
        })
    }

    /// A small value of one program takes a hot call.
    async fn upload_nearby(&self, header: &PutHeader, parts: &[Bytes]) -> Option<PutResponse> {
        let [data, metadata @ ..] = parts else { return None };
        let is_small = data.len() as u64 <= INLINE_BYTES && header.main.len() == 1;
        if !is_small || !metadata.iter().all(Bytes::is_empty) {
            return None;
        }
        let put = Put { header: Some(header.clone()), data: data.clone() };
        let (Answer::Put(response), _) = self.ask_nearby(Call::Put(put)).await? else {
            return None;
        };
        Some(response)
    }

    async fn upload_in_pieces(
        &self,
        header: PutHeader,
        parts: &[Bytes],
        sent: Option<&watch::Sender<u64>>,
    ) -> Result<PutResponse> {
        let _turn = match parts.iter().map(Bytes::len).sum() {
            ..LARGE_BYTES => None,
            _ => Some(self.shared.large_uploads.acquire().await),
        };
        let pieces = parts.iter().flat_map(|part| {
            part.chunks(PIECE_BYTES).map(|piece| Part::Data(part.slice_ref(piece)))
        });
        let messages: &Vec<PutRequest> = &[Part::Header(header)]
            .into_iter()
            .chain(pieces)
            .map(|part| PutRequest { part: Some(part) })
            .collect();
        self.unary(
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
