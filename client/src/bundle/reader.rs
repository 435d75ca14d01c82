//! Reads a bundle from any number of threads, and gives no byte that fails its hash.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::num::NonZeroUsize;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use lru::LruCache;
use parking_lot::Mutex;
use tpucache_core::Digest;
use tpucache_proto::PIECE_BYTES;
use zip::ZipArchive;

use super::index::{Index, Part};
use super::{FORMAT, FORMAT_NAME, INDEX_NAME, MOST_INDEX_BYTES, MOST_MEMBERS};
use super::{SHARED_BYTES, WINDOW_LOG, member_name};

/// Room for the list of the most members. The search for that list in a foreign file ends here too.
const MOST_DIRECTORY_BYTES: u64 = 32 << 20;
const UNPACKED_MEMBERS: NonZeroUsize = NonZeroUsize::new(8).unwrap();

pub struct Reader {
    archive: ZipArchive<Cursor>,
    /// The latest of the members that parts share.
    unpacked: Mutex<LruCache<u32, Bytes>>,
}

impl Reader {
    pub fn open(path: &Path) -> io::Result<(Reader, Index)> {
        // Opening a named pipe would wait for a writer.
        if !fs::metadata(path)?.is_file() {
            return Err(bad("it is not a file"));
        }
        let (file, allowance) = (File::open(path)?, Arc::new(AtomicU64::new(MOST_DIRECTORY_BYTES)));
        let cursor = Cursor { file: file.into(), offset: 0, allowance: allowance.clone() };
        let mut archive = ZipArchive::new(cursor).map_err(|error| {
            bad(format!("it is no bundle, or is cut short or over the limits of one ({error})"))
        })?;
        allowance.store(u64::MAX, Ordering::Relaxed);
        check_format(&mut archive)?;
        if archive.len() > MOST_MEMBERS as usize + 2 {
            return Err(bad(format!("it has over {MOST_MEMBERS} members, which is the limit")));
        }
        let index = read_index(&mut archive)?;
        Ok((Reader { archive, unpacked: LruCache::new(UNPACKED_MEMBERS).into() }, index))
    }

    pub fn read(&self, part: &Part) -> io::Result<Bytes> {
        if part.size == 0 {
            return Ok(Bytes::new());
        } else if part.size > SHARED_BYTES {
            let mut bytes = Vec::new();
            return self.copy(part, &mut bytes).map(|()| bytes.into());
        }
        let (member, start) = (self.shared(part.member)?, part.offset as usize);
        let bytes = member.get(start..).and_then(|rest| rest.get(..part.size as usize));
        let whole = bytes.filter(|bytes| Digest::of(bytes) == part.blake3).ok_or_else(damaged)?;
        Ok(member.slice_ref(whole))
    }

    /// The last bytes are written only once all have passed the hash.
    pub fn copy(&self, part: &Part, sink: &mut dyn Write) -> io::Result<()> {
        if part.size <= SHARED_BYTES {
            return sink.write_all(&self.read(part)?);
        }
        self.unpack(part.member, |member| {
            let (mut hasher, mut buffer) = (blake3::Hasher::new(), vec![0; PIECE_BYTES]);
            while let left @ 1.. = part.size - hasher.count() {
                let piece = &mut buffer[..left.min(PIECE_BYTES as u64) as usize];
                member.read_exact(piece).map_err(|_| damaged())?;
                hasher.update(piece);
                if hasher.count() == part.size && Digest::from(hasher.finalize()) != part.blake3 {
                    return Err(damaged());
                }
                sink.write_all(piece)?;
            }
            Ok(())
        })
    }

    fn shared(&self, number: u32) -> io::Result<Bytes> {
        let mut unpacked = self.unpacked.lock();
        let unpack = |member: &mut dyn Read| {
            let mut bytes = Vec::new();
            // What comes before some damage may be whole, as each part's hash will show.
            drop(member.take(SHARED_BYTES).read_to_end(&mut bytes));
            Ok(Bytes::from(bytes))
        };
        unpacked.try_get_or_insert(number, || self.unpack(number, unpack)).cloned()
    }

    fn unpack<T>(
        &self,
        number: u32,
        read: impl FnOnce(&mut dyn Read) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut archive = self.archive.clone();
        let mut member = zstd::Decoder::new(archive.by_name(&member_name(number))?)?;
        member.window_log_max(WINDOW_LOG)?;
        read(&mut member)
    }
}

fn check_format(archive: &mut ZipArchive<Cursor>) -> io::Result<()> {
    let (mut line, foreign) = (String::new(), || bad("it is a ZIP file, but no bundle"));
    archive.by_name(FORMAT_NAME).map_err(|_| foreign())?.take(64).read_to_string(&mut line)?;
    let number = line.trim_end().strip_prefix("tpucache bundle ").and_then(|it| it.parse().ok());
    match number.ok_or_else(foreign)? {
        1..=FORMAT => Ok(()),
        newer => {
            Err(bad(format!("it has format {newer}, and this tpucache reads {FORMAT}: upgrade it")))
        }
    }
}

fn read_index(archive: &mut ZipArchive<Cursor>) -> io::Result<Index> {
    let member = archive.by_name(INDEX_NAME)?;
    if member.size() > MOST_INDEX_BYTES {
        return Err(bad(format!("its index is over the limit of {MOST_INDEX_BYTES} bytes")));
    }
    // This reads to the member's end, where its checksum is compared.
    let size = member.size();
    let index: Index = serde_json::from_reader(BufReader::new(member.take(size + 1)))
        .map_err(|error| bad(format!("its index is damaged: {error}")))?;
    let entries = index.teams.values().chain([&index.own]).flat_map(|it| &it.entries);
    for entry in entries {
        let checked = entry.key.key().and(entry.programs.map(|part| part.size).check());
        checked.map_err(|error| bad(format!("its index is damaged: {error}")))?;
    }
    Ok(index)
}

fn damaged() -> io::Error {
    bad("a program in it is damaged")
}

fn bad(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

/// A place in a file that others read too.
#[derive(Clone)]
struct Cursor {
    file: Arc<File>,
    offset: u64,
    /// The bytes that may still be read.
    allowance: Arc<AtomicU64>,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        let spend = |left: u64| left.checked_sub(count as u64);
        let spent = self.allowance.try_update(Ordering::Relaxed, Ordering::Relaxed, spend);
        spent.map(|_| count).map_err(|_| bad("no list of members was found in time"))
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => self.offset.checked_add_signed(step),
            SeekFrom::End(step) => self.file.metadata()?.len().checked_add_signed(step),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}
