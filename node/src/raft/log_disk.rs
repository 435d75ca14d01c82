//! The log's files, and the thread that writes them: one sync for all that has queued up.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use redb::{Database, ReadableTable, TableDefinition};
use tokio::sync::mpsc;

use super::log::Contents;
use super::{LogEntry, LogId, Vote};
use crate::data_dir::{read_if_present, remove_if_present, sync_parent};
use crate::encoding::{damaged, decode, encode};

const FILE: &str = "log.redb";
const COMMITTED: &str = "committed";
const ENTRIES: TableDefinition<u64, &[u8]> = TableDefinition::new("entries");
const MARKS: TableDefinition<&str, &[u8]> = TableDefinition::new("marks");
const VOTE: &str = "vote";
const PURGED: &str = "purged";
const QUEUE: usize = 1024;

pub(super) enum Write {
    Append(Vec<LogEntry>),
    TruncateFrom(u64),
    Purge(LogId),
    Vote(Vote),
    /// Lets a restarted node serve all that it had before it hears from a leader. It has a file
    /// of its own that is never synced: after a power cut it is merely older.
    Committed(Option<LogId>),
    /// Called once all that came before it is durable.
    Notify(Box<dyn FnOnce(io::Result<()>) + Send>),
    Close,
}

/// Makes an empty log. An epoch has one before the node enters it, so a missing one is damage.
pub fn create(folder: &Path) -> io::Result<()> {
    let path = folder.join(FILE);
    remove_if_present(&path)?;
    drop(Database::create(&path).map_err(disk_error)?);
    sync_parent(&path)
}

/// All that the log holds, and how far it was last known to be committed. Damage is `InvalidData`.
pub(super) fn read(folder: &Path) -> io::Result<(Database, Contents, Option<LogId>)> {
    let path = folder.join(FILE);
    if !path.try_exists()? {
        return Err(damaged("the log is missing"));
    }
    // The entries are in memory already, so the database has little use for a cache.
    let mut database =
        Database::builder().set_cache_size(1 << 20).open(&path).map_err(disk_error)?;
    database.check_integrity().map_err(disk_error)?;
    let contents = load(&database).map_err(disk_error)?;
    let committed =
        read_if_present(&folder.join(COMMITTED))?.and_then(|bytes| decode(&bytes).ok()?);
    Ok((database, contents, committed))
}

pub(super) fn open(
    folder: &Path,
    failure: Arc<OnceLock<String>>,
) -> io::Result<(Contents, mpsc::Sender<Write>)> {
    let (database, mut contents, committed) = read(folder)?;
    contents.committed = committed
        .filter(|id| contents.entries.get(&id.index).is_some_and(|entry| entry.log_id == *id));
    let committed =
        File::options().write(true).create(true).truncate(false).open(folder.join(COMMITTED))?;

    let (sender, queue) = mpsc::channel(QUEUE);
    std::thread::Builder::new()
        .name("raft-log".into())
        .spawn(move || run(database, &committed, queue, &failure))?;
    Ok((contents, sender))
}

/// What the system said is kept as it is. Anything else that redb objects to is in the file.
fn disk_error(error: impl Into<redb::Error>) -> io::Error {
    match error.into() {
        redb::Error::Io(error) if error.raw_os_error().is_some() => error,
        error @ redb::Error::DatabaseAlreadyOpen => io::Error::other(error),
        error => damaged(format!("the log is unreadable: {error}")),
    }
}

fn load(database: &Database) -> Result<Contents, redb::Error> {
    let transaction = database.begin_write()?;
    let mut contents = Contents::default();
    for row in transaction.open_table(ENTRIES)?.iter()? {
        let (index, entry) = row?;
        contents.entries.insert(index.value(), decode(entry.value())?);
    }
    let marks = transaction.open_table(MARKS)?;
    contents.vote = marks.get(VOTE)?.map(|vote| decode(vote.value())).transpose()?;
    contents.purged = marks.get(PURGED)?.map(|id| decode(id.value())).transpose()?;
    Ok(contents)
}

fn run(
    database: Database,
    committed: &File,
    mut queue: mpsc::Receiver<Write>,
    failure: &OnceLock<String>,
) {
    let (mut batch, mut closed) = (Vec::new(), false);
    while !closed && queue.blocking_recv_many(&mut batch, QUEUE) > 0 {
        // After a failure the log would have a hole, so nothing more is written.
        if failure.get().is_none()
            && let Err(error) = commit(&database, &batch)
        {
            failure.get_or_init(|| error.to_string());
        }
        let failure = failure.get();
        for write in batch.drain(..) {
            match write {
                Write::Notify(done) => {
                    done(failure.cloned().map_or(Ok(()), |why| Err(io::Error::other(why))))
                }
                Write::Committed(id) if failure.is_none() => {
                    drop(committed.write_all_at(&encode(&id), 0));
                }
                Write::Close => closed = true,
                _ => {}
            }
        }
    }
    // The queue goes last, since its end tells that the database is closed.
    drop(database);
}

fn commit(database: &Database, batch: &[Write]) -> Result<(), redb::Error> {
    if batch
        .iter()
        .all(|write| matches!(write, Write::Committed(_) | Write::Notify(_) | Write::Close))
    {
        return Ok(());
    }
    let transaction = database.begin_write()?;
    let mark = |name, value: Vec<u8>| {
        transaction.open_table(MARKS)?.insert(name, &*value)?;
        Ok::<_, redb::Error>(())
    };
    let mut entries = transaction.open_table(ENTRIES)?;
    for write in batch {
        match write {
            Write::Append(appended) => {
                for entry in appended {
                    entries.insert(entry.log_id.index, &*encode(entry))?;
                }
            }
            Write::TruncateFrom(index) => entries.retain_in(*index.., |_, _| false)?,
            Write::Purge(last) => {
                entries.retain_in(..=last.index, |_, _| false)?;
                mark(PURGED, encode(last))?;
            }
            Write::Vote(vote) => mark(VOTE, encode(vote))?,
            Write::Committed(_) | Write::Notify(_) | Write::Close => {}
        }
    }
    drop(entries);
    Ok(transaction.commit()?)
}
