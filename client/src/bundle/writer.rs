//! Writes a bundle in constant memory. The same parts and index give the same bytes.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};

use tpucache_core::Digest;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};
use zstd::stream::raw::{CParameter, Encoder};
use zstd::stream::zio;

use super::index::{Index, Part};
use super::{FORMAT, FORMAT_NAME, INDEX_NAME, MOST_INDEX_BYTES, MOST_MEMBERS};
use super::{SHARED_BYTES, WINDOW_LOG, member_name};

/// Well above JAX's, and still tens of megabytes a second.
const LEVEL: i32 = 9;
/// For a small first member, where it takes two seconds at most. A bundle of one or two programs gains
/// little by their likeness, and would be larger than JAX's files for its sketches.
const FIRST_LEVEL: i32 = 19;
/// Incompressible bytes grow a little, and must then still fit a member without ZIP64.
const LARGE_BYTES: u64 = 3 << 30;

type Archive = ZipWriter<BufWriter<File>>;

pub struct Writer {
    /// `None` only after an error.
    state: Option<State>,
    members: u32,
    /// The bytes in the open member, before compression.
    filled: u64,
    hasher: blake3::Hasher,
    written: HashMap<Digest, Part>,
}

enum State {
    Between(Archive),
    InMember(zio::Writer<Archive, Encoder<'static>>),
}

impl Writer {
    pub fn new(file: File) -> io::Result<Writer> {
        let mut archive = ZipWriter::new(BufWriter::new(file));
        archive.start_file(FORMAT_NAME, options(CompressionMethod::Stored))?;
        writeln!(archive, "tpucache bundle {FORMAT}")?;
        let (state, (hasher, written)) = (Some(State::Between(archive)), Default::default());
        Ok(Writer { state, members: 0, filled: 0, hasher, written })
    }

    /// The part with these bytes, if one has been written.
    pub fn find(&self, digest: Digest) -> Option<Part> {
        self.written.get(&digest).copied()
    }

    /// The bytes of a part follow by [`Writer::append`], and then [`Writer::end_part`].
    pub fn begin_part(&mut self, size: u64) -> io::Result<()> {
        self.hasher.reset();
        if matches!(self.state, Some(State::InMember(_))) && self.filled + size <= SHARED_BYTES {
            return Ok(());
        } else if self.members == MOST_MEMBERS {
            return Err(too_big(format!("{MOST_MEMBERS} members")));
        }
        let level = if self.members == 0 && size <= SHARED_BYTES { FIRST_LEVEL } else { LEVEL };
        let (mut archive, mut encoder) = (self.end_member()?, Encoder::new(level)?);
        let stored = options(CompressionMethod::Stored).large_file(size > LARGE_BYTES);
        archive.start_file(member_name(self.members), stored)?;
        encoder.set_parameter(CParameter::WindowLog(WINDOW_LOG))?;
        self.state = Some(State::InMember(zio::Writer::new(archive, encoder)));
        (self.members, self.filled) = (self.members + 1, 0);
        Ok(())
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(State::InMember(member)) = &mut self.state else { return Err(broken()) };
        self.hasher.update(bytes);
        self.filled += bytes.len() as u64;
        member.write_all(bytes)
    }

    pub fn end_part(&mut self) -> Part {
        let (blake3, size) = (self.hasher.finalize().into(), self.hasher.count());
        let part = Part { blake3, size, member: self.members - 1, offset: self.filled - size };
        *self.written.entry(blake3).or_insert(part)
    }

    pub fn finish(mut self, index: &Index) -> io::Result<File> {
        let mut archive = self.end_member()?;
        archive.start_file(INDEX_NAME, options(CompressionMethod::Deflated))?;
        let mut text = BufWriter::new(Limited(archive, MOST_INDEX_BYTES));
        serde_json::to_writer(&mut text, index)?;
        let Limited(archive, _) = text.into_inner().map_err(io::IntoInnerError::into_error)?;
        archive.finish()?.into_inner().map_err(io::IntoInnerError::into_error)
    }

    fn end_member(&mut self) -> io::Result<Archive> {
        match self.state.take().ok_or_else(broken)? {
            State::Between(archive) => Ok(archive),
            State::InMember(mut member) => member.finish().map(|()| member.into_inner().0),
        }
    }
}

fn options(method: CompressionMethod) -> SimpleFileOptions {
    let undated = SimpleFileOptions::default().last_modified_time(DateTime::DEFAULT);
    undated.compression_method(method).unix_permissions(0o644)
}

/// Takes so many more bytes, since a reader would refuse a longer index.
struct Limited(Archive, u64);

impl Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let left = self.1.checked_sub(bytes.len() as u64);
        self.1 = left.ok_or_else(|| too_big(format!("an index of {MOST_INDEX_BYTES} bytes")))?;
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn too_big(limit: String) -> io::Error {
    io::Error::other(format!("a bundle may have {limit}: write parts of the cache, by --prefix"))
}

fn broken() -> io::Error {
    io::Error::other("the bundle has failed earlier")
}
