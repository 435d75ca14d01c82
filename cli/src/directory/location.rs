//! The files of a directory, on this host or in a bucket.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use futures::StreamExt;
use object_store::buffered::BufWriter;
use object_store::path::Path as ObjectName;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::io::AsyncWriteExt;
use tokio::task::block_in_place;
use tpucache_client::Error;
use tpucache_node::BucketUrl;

use crate::files::{ORDINARY, draft_in, spool};

const RETRIES: usize = 3;
/// The time limit of one request, which is a listing or a few megabytes.
const ANSWER_WITHIN: Duration = Duration::from_secs(120);
/// The smallest part that S3 takes.
const PART_BYTES: usize = 5 << 20;

pub enum Location {
    // Not through object_store, whose listing fails as a whole on one odd name.
    Folder(PathBuf),
    Bucket(Arc<dyn ObjectStore>),
}

/// A directory's member: a file, a folder or an object.
pub struct Item {
    pub name: String,
    pub size: u64,
    pub modified: Option<SystemTime>,
}

impl Location {
    pub fn at(dir: &Path) -> Result<Location> {
        let Some(url) = dir.to_str().filter(|dir| dir.contains("://")) else {
            return Ok(Location::Folder(dir.into()));
        };
        let url: BucketUrl = url.parse().map_err(|error| Error::invalid(format!("{error}")))?;
        Ok(match url.folder() {
            Some(folder) => Location::Folder(folder),
            None => Location::Bucket(url.store(RETRIES)?),
        })
    }

    pub fn create(&self) -> io::Result<()> {
        match self {
            Location::Folder(folder) => fs::create_dir_all(folder),
            Location::Bucket(_) => Ok(()),
        }
    }

    /// The directory's own members, without those of its folders.
    pub async fn list(&self) -> Result<Vec<Item>> {
        match self {
            Location::Folder(folder) => {
                fs::read_dir(folder)?.map(|entry| Ok(item(entry?))).collect()
            }
            Location::Bucket(store) => {
                let listing = request(store.list_with_delimiter(None)).await?;
                let objects = listing.objects.into_iter().filter_map(|object| {
                    let (name, size) = (object.location.filename()?.into(), object.size);
                    Some(Item { name, size, modified: Some(object.last_modified.into()) })
                });
                let folders = listing.common_prefixes.into_iter();
                let folders =
                    folders.map(|name| Item { name: name.into(), size: 0, modified: None });
                Ok(objects.chain(folders).collect())
            }
        }
    }

    /// The inner error concerns only this file. The outer one means that the store is out of reach.
    pub async fn open(&self, name: &str) -> Result<io::Result<File>> {
        let store = match self {
            Location::Folder(folder) => return Ok(open_file(&folder.join(name))),
            Location::Bucket(store) => store,
        };
        let mut pieces = match within(store.get(&ObjectName::parse(name)?)).await? {
            Ok(object) => object.into_stream(),
            Err(
                error @ (object_store::Error::NotFound { .. }
                | object_store::Error::PermissionDenied { .. }),
            ) => return Ok(Err(error.into())),
            Err(error) => return Err(error.into()),
        };
        let mut copy = spool()?;
        while let Some(piece) = within(pieces.next()).await? {
            copy.write_all(&piece?)?;
        }
        copy.rewind()?;
        Ok(Ok(copy))
    }

    /// The file appears only when it is whole, since a job may be reading the directory.
    pub async fn write(&self, name: &str, mut content: impl Read) -> Result<()> {
        match self {
            Location::Folder(folder) => block_in_place(|| {
                let mut draft = draft_in(folder, ORDINARY)?;
                io::copy(&mut content, draft.as_file_mut())?;
                draft.as_file().sync_all()?;
                Ok(draft.persist(folder.join(name)).map(drop)?)
            }),
            Location::Bucket(store) => {
                let mut object =
                    BufWriter::with_capacity(store.clone(), ObjectName::parse(name)?, PART_BYTES)
                        .with_max_concurrency(2);
                if let Err(error) = upload(content, &mut object).await {
                    drop(request(object.abort()).await);
                    return Err(error);
                }
                Ok(within(object.shutdown()).await??)
            }
        }
    }
}

/// An unreadable file is listed all the same, so that `open` reports its error.
fn item(entry: fs::DirEntry) -> Item {
    let metadata = fs::metadata(entry.path()).ok();
    Item {
        name: entry.file_name().to_string_lossy().into(),
        size: metadata.as_ref().map_or(0, fs::Metadata::len),
        modified: metadata.and_then(|metadata| metadata.modified().ok()),
    }
}

/// Opening a named pipe would wait for a writer.
fn open_file(path: &Path) -> io::Result<File> {
    match fs::metadata(path)?.is_file() {
        true => File::open(path),
        false => Err(io::Error::other("it is not a file")),
    }
}

async fn upload(mut content: impl Read, object: &mut BufWriter) -> Result<()> {
    loop {
        let mut part = Vec::new();
        if content.by_ref().take(PART_BYTES as u64).read_to_end(&mut part)? == 0 {
            return Ok(());
        }
        request(object.put(part.into())).await?;
    }
}

async fn request<T>(call: impl Future<Output = object_store::Result<T>>) -> Result<T> {
    Ok(within(call).await??)
}

async fn within<T>(call: impl Future<Output = T>) -> Result<T> {
    let answer = tokio::time::timeout(ANSWER_WITHIN, call).await.ok();
    answer.with_context(|| format!("the store has not answered for {ANSWER_WITHIN:?}"))
}
