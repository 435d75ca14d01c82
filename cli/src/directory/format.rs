//! A program's file: one zstd or zlib stream, of the compile's seconds and then the executable.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};

use anyhow::{Result, anyhow, bail, ensure};
use flate2::bufread::ZlibDecoder;
use flate2::write::ZlibEncoder;

use crate::output::size;

/// JAX uses zstd if its Python has it, and otherwise zlib. It reads only the one that it writes, so
/// an export must use the compression of the job that made the entry.
#[derive(Clone, Copy)]
pub enum Compression {
    Zlib,
    Zstd,
}

impl Compression {
    pub fn name(self) -> &'static str {
        match self {
            Compression::Zlib => "zlib",
            Compression::Zstd => "zstd",
        }
    }

    pub fn named(name: &str) -> Option<Compression> {
        [Compression::Zlib, Compression::Zstd].into_iter().find(|known| known.name() == name)
    }
}

/// All that a file says beside its executable.
#[derive(Clone, Copy)]
pub struct Header {
    pub compression: Compression,
    pub seconds: u32,
}

/// Writes the file's executable to `sink`, and gives up once that is over `most` bytes.
pub fn unpack(file: File, mut sink: &File, most: u64) -> Result<Header> {
    let mut file = BufReader::new(file);
    let (compression, mut stream): (_, Box<dyn Read>) = match file.fill_buf()? {
        [] => bail!("it is empty"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            (Compression::Zstd, Box::new(zstd::Decoder::with_buffer(file)?.single_frame()))
        }
        [0x78, ..] => (Compression::Zlib, Box::new(ZlibDecoder::new(file))),
        _ => bail!("it is neither zstd nor zlib"),
    };
    let explain = |error: io::Error| match error.kind() {
        ErrorKind::UnexpectedEof => anyhow!("it is cut short"),
        ErrorKind::StorageFull => anyhow!("there is no room to unpack it (see TMPDIR)"),
        _ => anyhow!("it cannot be unpacked: {error}"),
    };
    let mut seconds = [0; 4];
    stream.read_exact(&mut seconds).map_err(explain)?;
    let length = io::copy(&mut stream.take(most + 1), &mut sink).map_err(explain)?;
    ensure!(length > 0, "it holds no executable");
    ensure!(length <= most, "it unpacks to more than {}, the most that the node takes", size(most));
    Ok(Header { compression, seconds: u32::from_be_bytes(seconds) })
}

pub fn pack(header: Header, executable: File, sink: impl Write) -> io::Result<()> {
    let seconds = header.seconds.to_be_bytes();
    let length = seconds.len() as u64 + executable.metadata()?.len();
    let mut content = seconds.as_slice().chain(executable);
    match header.compression {
        Compression::Zlib => {
            let mut stream = ZlibEncoder::new(sink, flate2::Compression::default());
            io::copy(&mut content, &mut stream)?;
            stream.finish().map(drop)
        }
        Compression::Zstd => {
            let mut stream = zstd::Encoder::new(sink, zstd::DEFAULT_COMPRESSION_LEVEL)?;
            // Python's zstandard refuses a frame that does not state its size.
            stream.set_pledged_src_size(Some(length))?;
            stream.include_checksum(true)?;
            io::copy(&mut content, &mut stream)?;
            stream.finish().map(drop)
        }
    }
}
