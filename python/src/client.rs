//! `tpucache.Client`.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyMemoryView, PyType};
use tpucache_client::{Error, Locator, Lookup, ProgramRef, PutOptions, Uid, Wait};

use crate::arguments::{self, buffer, meeting, seconds, text, unsigned};
use crate::blocking::call_back;
use crate::claims::{self, Found};
use crate::connection::Connection;
use crate::errors::Result;
use crate::fingerprints::Fingerprints;
use crate::pickling::State;
use crate::{callbacks, key, values};

type Any<'a, 'py> = &'a Bound<'py, PyAny>;

/// A connection to the cache. It is safe across threads and after `fork`, reconnects by itself, and
/// can be pickled.
///
/// `addr` and `token` default to the `TPUCACHE_*` variables. `memory_limit` is the bytes of
/// looked-up programs to keep in this process.
#[derive(Clone)]
#[pyclass(frozen, module = "tpucache")]
pub struct Client(pub Connection);

impl Client {
    fn look_up<'py>(&self, py: Python<'py>, at: ProgramRef) -> Result<Option<Bound<'py, PyAny>>> {
        let program = self.0.run(py, async |cache| cache.lookup(&at).await)?;
        Ok(program.map(|program| values::program_object(py, &program)).transpose()?)
    }
}

#[pymethods]
impl Client {
    #[new]
    #[pyo3(signature = (addr=None, token=None, memory_limit=0))]
    fn new(addr: Option<PathBuf>, token: Option<String>, memory_limit: i64) -> Result<Client> {
        Connection::new(addr, token, memory_limit).map(Client)
    }

    fn __reduce__<'py>(this: &Bound<'py, Client>) -> PyResult<(Bound<'py, PyAny>, (State, bool))> {
        Ok((this.get_type().getattr("_restore")?, this.get().0.save(this.py())?))
    }

    #[classmethod]
    fn _restore(class: &Bound<'_, PyType>, state: State, impatient: bool) -> Result<Client> {
        let connection = Connection::restore(class.py(), state)?;
        Ok(Client(if impatient { connection.impatient() } else { connection }))
    }

    /// The key's value, checked against its digest, or None.
    fn get<'py>(&self, py: Python<'py>, key: Any) -> Result<Option<Bound<'py, PyBytes>>> {
        let key = key::key(key)?;
        let copy = self.0.run(py, async |cache| cache.read(&key, values::copy_attached).await)?;
        Ok(copy.transpose()?.map(|copy| copy.into_bound(py)))
    }

    /// A read-only view of the key's value, mapped from the node's file and not hashed, or None.
    fn view<'py>(&self, py: Python<'py>, key: Any) -> Result<Option<Bound<'py, PyMemoryView>>> {
        let key = key::key(key)?;
        let bytes = self.0.run(py, async |cache| cache.view(&key).await)?;
        Ok(bytes.map(|bytes| values::view(py, bytes)).transpose()?)
    }

    /// Stores a buffer or an `Entry`, unless the key is taken.
    ///
    /// It returns once a second node holds the value, or at once if there is none or `wait` is
    /// false. `replaces` is the uid of an entry that this one may replace.
    #[pyo3(signature = (key, value, wait=true, *, notes=None, replaces=None))]
    fn put<'py>(
        &self,
        py: Python<'py>,
        key: Any,
        value: Any,
        wait: bool,
        notes: Option<Any>,
        replaces: Option<Any>,
    ) -> Result<Bound<'py, PyAny>> {
        let (key, value) = (key::key(key)?, values::value(value)?);
        let mut options = PutOptions::default();
        options.no_wait = !wait;
        options.notes = notes.map(arguments::notes).transpose()?.unwrap_or_default();
        options.replaces = replaces.map(|uid| unsigned("replaces", uid).map(Uid)).transpose()?;
        Ok(values::entry_info(
            py,
            self.0.run(py, async |cache| cache.put_with(&key, &value, options).await)?,
        )?)
    }

    /// Returns whether there was an entry.
    fn remove(&self, py: Python<'_>, key: Any) -> Result<bool> {
        let key = key::key(key)?;
        self.0.run(py, async |cache| cache.remove(&key).await)
    }

    /// Keeps the key's entry from being evicted or expiring. Returns whether there is one.
    fn pin(&self, py: Python<'_>, key: Any) -> Result<bool> {
        let key = key::key(key)?;
        self.0.run(py, async |cache| cache.pin(&key).await)
    }

    /// Returns whether the key has an entry.
    fn unpin(&self, py: Python<'_>, key: Any) -> Result<bool> {
        let key = key::key(key)?;
        self.0.run(py, async |cache| cache.unpin(&key).await)
    }

    /// The key's value, which one worker of the cluster compiles while the others wait.
    ///
    /// It raises only what `compile` raises, and `InvalidArgument`. If the cache cannot help, or
    /// the lease holder is still at work after `timeout` seconds, it warns and calls `compile`.
    #[pyo3(signature = (key, compile, timeout=Some(3600.0)), text_signature = "($self, key, compile, timeout=3600)")]
    fn get_or_compile<'py>(
        &self,
        key: Any<'_, 'py>,
        compile: Any<'_, 'py>,
        timeout: Option<f64>,
    ) -> Result<Bound<'py, PyBytes>> {
        callbacks::get_or_compile(&self.0, key, compile, seconds("timeout", timeout)?)
    }

    /// `get_or_compile` for each key of a dict. Workers that ask for the same keys share the work.
    #[pyo3(signature = (compiles, timeout=Some(3600.0)), text_signature = "($self, compiles, timeout=3600)")]
    fn get_or_compile_all<'py>(
        &self,
        compiles: Any<'_, 'py>,
        timeout: Option<f64>,
    ) -> Result<Bound<'py, PyDict>> {
        callbacks::get_or_compile_all(&self.0, compiles, seconds("timeout", timeout)?)
    }

    /// The program for `<key>:<core>`, or None if the entry has no such sub-entry.
    #[pyo3(signature = (proto_key, target="main"))]
    fn lookup<'py>(
        &self,
        py: Python<'py>,
        proto_key: Any,
        target: &str,
    ) -> Result<Option<Bound<'py, PyAny>>> {
        self.look_up(
            py,
            ProgramRef::from_proto_key(&text("a proto key", proto_key)?, target.parse()?)?,
        )
    }

    /// The program for one core of an entry, or None if the entry has no such sub-entry.
    #[pyo3(signature = (uid, index, target="main"))]
    fn lookup_uid<'py>(
        &self,
        py: Python<'py>,
        uid: i128,
        index: i128,
        target: &str,
    ) -> Result<Option<Bound<'py, PyAny>>> {
        let target = target.parse()?;
        let (Ok(uid), Ok(core)) = (uid.try_into(), index.try_into()) else {
            return Err(
                Error::NotFound(format!("uid {uid} or index {index} is out of range")).into()
            );
        };
        self.look_up(py, ProgramRef { entry: Locator::Uid(Uid(uid)), core, target })
    }

    #[getter]
    fn fingerprints(&self) -> Fingerprints {
        Fingerprints(self.0.clone())
    }

    /// Returns once all `size` members have arrived.
    #[pyo3(signature = (name, *, rank=None, size, timeout=None, warn_after=Some(30.0)))]
    #[pyo3(text_signature = "($self, name, *, rank=None, size, timeout=None, warn_after=30)")]
    fn barrier(
        &self,
        py: Python<'_>,
        name: Any,
        rank: Option<Any>,
        size: Any,
        timeout: Option<f64>,
        warn_after: Option<f64>,
    ) -> Result<()> {
        let meeting = meeting(name, rank, size, timeout, warn_after)?;
        self.0.run(py, async |cache| cache.barrier(meeting).await)
    }

    /// One member runs `fn` over the values of all, in rank order, and all get its result.
    #[pyo3(signature = (name, r#fn, *, rank=None, size, value=None, timeout=None, warn_after=Some(30.0)))]
    #[pyo3(
        text_signature = "($self, name, fn, *, rank=None, size, value=b'', timeout=None, warn_after=30)"
    )]
    #[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn rendezvous<'py>(
        &self,
        name: Any,
        r#fn: Any<'_, 'py>,
        rank: Option<Any>,
        size: Any,
        value: Option<Any>,
        timeout: Option<f64>,
        warn_after: Option<f64>,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let meeting = meeting(name, rank, size, timeout, warn_after)?;
        let value = value.map(|value| buffer("a rendezvous value", value)).transpose()?;
        callbacks::rendezvous(&self.0, meeting, r#fn, value.unwrap_or_default())
    }

    /// Returns if all members have the same value, and raises `Disagreement` if not.
    #[pyo3(signature = (name, *, rank=None, size, value, timeout=None, warn_after=Some(30.0)))]
    #[pyo3(
        text_signature = "($self, name, *, rank=None, size, value, timeout=None, warn_after=30)"
    )]
    fn agree(
        &self,
        name: Any,
        rank: Option<Any>,
        size: Any,
        value: Any,
        timeout: Option<f64>,
        warn_after: Option<f64>,
    ) -> Result<()> {
        let (meeting, value) =
            (meeting(name, rank, size, timeout, warn_after)?, buffer("a rendezvous value", value)?);
        self.0.run(name.py(), async |cache| cache.agree(meeting, value).await)
    }

    /// The same client, but failing at once while its node or the quorum is known to be away.
    fn impatient(&self) -> Client {
        Client(self.0.impatient())
    }

    /// The key's value with its uid and notes, or None.
    fn find(&self, py: Python<'_>, key: Any) -> Result<Option<Found>> {
        let key = key::key(key)?;
        Ok(self.0.run(py, async |cache| cache.find(&key).await)?.map(Found))
    }

    /// The value, a lease, or neither. `on_wait` is told each holder that is waited for.
    #[pyo3(signature = (key, *, wait=true, timeout=Some(3600.0), on_wait=None))]
    #[pyo3(text_signature = "($self, key, *, wait=True, timeout=3600, on_wait=None)")]
    fn claim(
        &self,
        py: Python<'_>,
        key: Any,
        wait: bool,
        timeout: Option<f64>,
        on_wait: Option<Py<PyAny>>,
    ) -> Result<Py<PyAny>> {
        let (key, wait) = (
            key::key(key)?,
            if wait { Wait::UpTo(seconds("timeout", timeout)?) } else { Wait::No },
        );
        let on_wait = |holder: &str| {
            on_wait.iter().for_each(|tell| drop(call_back(|py| tell.call1(py, (holder,)))))
        };
        Ok(claims::answer(
            py,
            self.0.run(py, async |cache| cache.claim(&key, wait, on_wait).await)?,
        )?)
    }

    /// Tells the node why this worker cannot use the cache.
    fn report(&self, py: Python<'_>, problem: &str) -> Result<()> {
        self.0.run(py, async |cache| cache.report(problem).await)
    }
}
