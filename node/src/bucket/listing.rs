//! Listings that pass over what others have left in a bucket.
//!
//! The client's own listing fails as a whole on one name that it cannot take, such as `a//b`.

use std::fmt;
use std::fs::{self, DirEntry, ReadDir};
use std::io::{self, ErrorKind};
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::{self, Path};
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use crate::seams::threads::blocking;

const PAGE: usize = 1000;

/// A store whose `list` gives only the objects that lie directly in a folder.
pub(super) struct Tolerant {
    store: Arc<dyn ObjectStore>,
    /// Absent for a local folder.
    pages: Option<Arc<dyn PaginatedListStore>>,
}

impl Tolerant {
    pub fn cloud(store: impl ObjectStore + PaginatedListStore) -> Tolerant {
        let store = Arc::new(store);
        Tolerant { pages: Some(store.clone()), store }
    }

    pub fn local(store: impl ObjectStore) -> Tolerant {
        Tolerant { store: Arc::new(store), pages: None }
    }

    fn pages(&self, folder: Option<&Path>) -> BoxStream<'static, Result<ListResult>> {
        let folder = folder.cloned().unwrap_or_default();
        match self.pages.clone() {
            Some(store) => cloud_pages(store, folder),
            None => local_pages(folder),
        }
    }
}

/// A page that fails is asked for in halves, until the bad name stands first and can be skipped.
fn cloud_pages(
    store: Arc<dyn PaginatedListStore>,
    folder: Path,
) -> BoxStream<'static, Result<ListResult>> {
    let start = PaginatedListOptions { delimiter: Some("/".into()), ..Default::default() };
    let pages = stream::try_unfold(Some(start), move |place| {
        let (store, folder) = (store.clone(), folder.clone());
        async move {
            let Some(mut place) = place else { return Ok(None) };
            let prefix = (!folder.is_root()).then(|| format!("{folder}/"));
            loop {
                let bad_name = match store.list_paginated(prefix.as_deref(), place.clone()).await {
                    Ok(mut page) => {
                        page.result.objects.retain(|object| object.location != folder);
                        (place.page_token, place.offset) = (page.page_token, None);
                        place.max_keys = None;
                        return Ok(Some((
                            page.result,
                            place.page_token.is_some().then_some(place),
                        )));
                    }
                    Err(Error::InvalidPath {
                        source:
                            path::Error::EmptySegment { path } | path::Error::BadSegment { path, .. },
                    }) => path,
                    Err(error) => return Err(error),
                };
                place.max_keys = Some(place.max_keys.unwrap_or(PAGE) / 2).filter(|&keys| keys > 0);
                if place.max_keys.is_none() {
                    // All that is inside a folder sorts before its name with a `0` for the slash.
                    let past = bad_name.strip_suffix('/').map(|folder| format!("{folder}0"));
                    let past = Some(past.unwrap_or(bad_name));
                    if past <= place.offset {
                        return Err(failure(io::Error::other("its listing does not move on")));
                    }
                    (place.page_token, place.offset) = (None, past);
                }
            }
        }
    });
    pages.boxed()
}

fn local_pages(folder: Path) -> BoxStream<'static, Result<ListResult>> {
    let read_page = |folder: Path, entries: Option<ReadDir>| {
        let mut entries = match entries.map_or_else(|| fs::read_dir(format!("/{folder}")), Ok) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            entries => entries?,
        };
        let page = entries.by_ref().take(PAGE).collect::<io::Result<Vec<_>>>()?;
        let objects = page.iter().filter_map(|entry| local_object(&folder, entry)).collect();
        let (common_prefixes, extensions) = Default::default();
        let result = ListResult { objects, common_prefixes, extensions };
        Ok((!page.is_empty()).then_some((result, (folder, Some(entries)))))
    };
    let next = move |(folder, entries)| blocking(move || read_page(folder, entries));
    stream::try_unfold((folder, None), next).map_err(failure).boxed()
}

fn local_object(folder: &Path, entry: &DirEntry) -> Option<ObjectMeta> {
    let metadata = fs::metadata(entry.path()).ok().filter(fs::Metadata::is_file)?;
    // The store's own drafts end in `#` and a number.
    let name = entry.file_name().into_string().ok().filter(|name| !name.contains('#'))?;
    Some(ObjectMeta {
        location: Path::parse(format!("{folder}/{name}")).ok()?,
        last_modified: metadata.modified().ok()?.into(),
        size: metadata.len(),
        e_tag: None,
        version: None,
    })
}

fn failure(error: io::Error) -> Error {
    Error::Generic { store: "the store", source: error.into() }
}

#[async_trait]
impl ObjectStore for Tolerant {
    fn list(&self, folder: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.pages(folder).map_ok(|page| stream::iter(page.objects).map(Ok)).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, folder: Option<&Path>) -> Result<ListResult> {
        let (objects, common_prefixes, extensions) = Default::default();
        let (mut all, mut pages) =
            (ListResult { objects, common_prefixes, extensions }, self.pages(folder));
        while let Some(page) = pages.try_next().await? {
            all.objects.extend(page.objects);
            all.common_prefixes.extend(page.common_prefixes);
        }
        Ok(all)
    }

    async fn put_opts(&self, at: &Path, bytes: PutPayload, how: PutOptions) -> Result<PutResult> {
        self.store.put_opts(at, bytes, how).await
    }

    async fn put_multipart_opts(
        &self,
        at: &Path,
        how: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.store.put_multipart_opts(at, how).await
    }

    async fn get_opts(&self, at: &Path, how: GetOptions) -> Result<GetResult> {
        self.store.get_opts(at, how).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.store.delete_stream(paths)
    }

    async fn copy_opts(&self, from: &Path, to: &Path, how: CopyOptions) -> Result<()> {
        self.store.copy_opts(from, to, how).await
    }
}

impl fmt::Debug for Tolerant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.store, f)
    }
}

impl fmt::Display for Tolerant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.store, f)
    }
}
