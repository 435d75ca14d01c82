//! Brings a node's file into memory before a worker reads it, so that a hung disk cannot block a job.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Weak, mpsc};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::{ReadWriteFlags, preadv2};

const CHUNK_BYTES: usize = 512 << 10;
const CHUNK_WITHIN: Duration = Duration::from_secs(4);

/// The file of the last reader that was given up on. It lives for as long as that reader hangs.
#[derive(Default)]
pub(crate) struct PageCache(Mutex<Weak<File>>);

impl PageCache {
    pub fn load(&self, file: &File, size: usize) -> io::Result<()> {
        let offsets = (0..size as u64).step_by(CHUNK_BYTES);
        let is_loaded = |offset| {
            preadv2(file, &mut [IoSliceMut::new(&mut [0])], offset, ReadWriteFlags::NOWAIT).is_ok()
        };
        if offsets.clone().all(is_loaded) {
            return Ok(());
        } else if self.0.lock().strong_count() > 0 {
            return Err(hung());
        }
        let (file, (sender, progress)) = (Arc::new(file.try_clone()?), mpsc::sync_channel(1));
        let reader = Arc::downgrade(&file);
        thread::Builder::new().name("tpucache-read".into()).spawn(move || {
            let mut scratch = vec![0; CHUNK_BYTES];
            offsets.map(|at| file.read_at(&mut scratch, at)).try_for_each(|read| sender.send(read))
        })?;
        loop {
            match progress.recv_timeout(CHUNK_WITHIN) {
                Ok(read) => _ = read?,
                Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(()),
                Err(mpsc::RecvTimeoutError::Timeout) => break *self.0.lock() = reader,
            }
        }
        Err(hung())
    }
}

fn hung() -> io::Error {
    let why = format!("the disk hangs: a read has taken over {CHUNK_WITHIN:?}");
    io::Error::new(io::ErrorKind::TimedOut, why)
}
