//! The log's files. Everything here blocks.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, io};

use redb::{BackendError, Database, ReadableTable, StorageBackend, TableDefinition};

use super::format;
use super::types::{LogEntry, LogId, Vote};
use crate::encoding::{damaged, decode, encode};
use crate::seams::disk::{Disk, File, Mode};

const FILE: &str = "log.redb";
const COMMITTED: &str = "committed";
const ENTRIES: TableDefinition<u64, &[u8]> = TableDefinition::new("entries");
const MARKS: TableDefinition<&str, &[u8]> = TableDefinition::new("marks");
const VOTE: &str = "vote";
const PURGED: &str = "purged";

/// All that the log holds.
#[derive(Default)]
pub(super) struct Contents {
    pub entries: BTreeMap<u64, LogEntry>,
    pub vote: Option<Vote>,
    pub purged: Option<LogId>,
    /// How far it was last known to be committed.
    pub committed: Option<LogId>,
}

pub(super) enum Write {
    Append(Vec<LogEntry>),
    TruncateFrom(u64),
    Purge(LogId),
    Vote(Vote),
}

pub(super) struct LogFiles {
    database: Database,
    /// Lets a restarted node serve all that it had before it hears from a leader. It is never
    /// synced: after a power cut it is merely older.
    committed: File,
}

/// Makes an empty log. An epoch has one before the node enters it, so a missing one is damage.
pub fn create(disk: &Disk, folder: &Path) -> io::Result<()> {
    let path = folder.join(FILE);
    drop(open_database(disk.open(&path, Mode::Replace)?)?);
    disk.sync_name(&path)
}

impl LogFiles {
    /// Damage is `InvalidData`.
    pub fn open(disk: &Disk, folder: &Path) -> io::Result<(LogFiles, Contents)> {
        let path = folder.join(FILE);
        if disk.stat(&path)?.is_none_or(|stat| stat.size == 0) {
            return Err(damaged("the log is missing"));
        }
        let mut database = open_database(disk.open(&path, Mode::Write)?)?;
        database.check_integrity().map_err(disk_error)?;
        let mut contents = load(&database).map_err(disk_error)?;
        let committed = disk.read(&folder.join(COMMITTED))?;
        contents.committed =
            committed.and_then(|it| decode::<Option<format::LogId>>(&it).ok()?.map(Into::into));
        Ok((
            LogFiles { database, committed: disk.open(&folder.join(COMMITTED), Mode::Write)? },
            contents,
        ))
    }

    /// Makes all the writes durable with one sync, and only then notes what is committed.
    pub fn write(&self, writes: Vec<Write>, committed: Option<LogId>) -> Result<(), redb::Error> {
        if !writes.is_empty() {
            self.commit(writes)?;
        }
        if let Some(id) = committed {
            drop(self.committed.write_all_at(&encode(&format::LogId::from(id)), 0));
        }
        Ok(())
    }

    fn commit(&self, writes: Vec<Write>) -> Result<(), redb::Error> {
        let transaction = self.database.begin_write()?;
        let mark = |name, value: Vec<u8>| {
            transaction.open_table(MARKS)?.insert(name, &*value)?;
            Ok::<_, redb::Error>(())
        };
        let mut entries = transaction.open_table(ENTRIES)?;
        for write in writes {
            match write {
                Write::Append(appended) => {
                    for entry in appended {
                        entries
                            .insert(entry.log_id.index, &*encode(&format::LogEntry::from(entry)))?;
                    }
                }
                Write::TruncateFrom(index) => entries.retain_in(index.., |_, _| false)?,
                Write::Purge(last) => {
                    entries.retain_in(..=last.index, |_, _| false)?;
                    mark(PURGED, encode(&format::LogId::from(last)))?;
                }
                Write::Vote(vote) => mark(VOTE, encode(&format::Vote::from(vote)))?,
            }
        }
        drop(entries);
        Ok(transaction.commit()?)
    }
}

fn open_database(file: File) -> io::Result<Database> {
    // The entries are in memory already, so the database has little use for a cache.
    Database::builder()
        .set_cache_size(1 << 20)
        .create_with_backend(Backend(file))
        .map_err(disk_error)
}

fn load(database: &Database) -> Result<Contents, redb::Error> {
    let transaction = database.begin_write()?;
    let mut contents = Contents::default();
    for row in transaction.open_table(ENTRIES)?.iter()? {
        let (index, entry) = row?;
        contents.entries.insert(index.value(), decode::<format::LogEntry>(entry.value())?.into());
    }
    let marks = transaction.open_table(MARKS)?;
    let vote = marks.get(VOTE)?.map(|vote| decode::<format::Vote>(vote.value())).transpose()?;
    let purged = marks.get(PURGED)?.map(|id| decode::<format::LogId>(id.value())).transpose()?;
    Ok(Contents { vote: format::convert(vote), purged: format::convert(purged), ..contents })
}

/// What the system said is kept as it is. Anything else that redb objects to is in the file.
fn disk_error(error: impl Into<redb::Error>) -> io::Error {
    match error.into() {
        redb::Error::Io(error) if error.raw_os_error().is_some() => error,
        error => damaged(format!("the log is unreadable: {error}")),
    }
}

struct Backend(File);

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(FILE)
    }
}

impl StorageBackend for Backend {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.stat()?.size)
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), BackendError> {
        Ok(self.0.read_exact_at(buffer, offset)?)
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        Ok(self.0.set_len(length)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.0.sync(0)?)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), BackendError> {
        Ok(self.0.write_all_at(bytes, offset)?)
    }
}
