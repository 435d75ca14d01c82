//! `tpucache.Client`.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyMemoryView};
use tpucache_client::{self as cache, Error, Locator, Lookup, Notes, Options, ProgramRef};
use tpucache_client::{PutOptions, Uid, Value, Wait};

use crate::arguments::{buffer, callable, meeting, seconds, text, unsigned};
use crate::blocking::{block_on, call_back};
use crate::claims::{self, Found};
use crate::errors::{Failure, Result, wrong_type};
use crate::fingerprints::Fingerprints;
use crate::process::PerProcess;
use crate::{key, values};

type Any<'a, 'py> = &'a Bound<'py, PyAny>;

/// A connection to the cache. It is safe across threads and after `fork`, and reconnects by itself.
///
/// `addr` and `token` default to the `TPUCACHE_*` variables. `memory_limit` is the bytes of
/// looked-up programs to keep in this process.
#[derive(Clone)]
#[pyclass(frozen, module = "tpucache")]
pub struct Client {
    shared: Arc<(Options, PerProcess<cache::Client>)>,
    impatient: bool,
}

impl Client {
    pub fn run<T: Send, E: Into<Failure> + Send>(
        &self,
        py: Python<'_>,
        call: impl AsyncFnOnce(&cache::Client) -> std::result::Result<T, E> + Send,
    ) -> Result<T> {
        let (options, connection) = &*self.shared;
        let cache = connection.get_or_make(py, || cache::Client::new(options.clone()))?;
        let cache = if self.impatient { cache.impatient() } else { cache };
        block_on(py, || call(&cache))?.map_err(Into::into)
    }

    fn look_up<'py>(&self, py: Python<'py>, at: ProgramRef) -> Result<Option<Bound<'py, PyAny>>> {
        let program = self.run(py, async |cache| cache.lookup(&at).await)?;
        Ok(program.map(|program| values::program_object(py, &program)).transpose()?)
    }
}

#[pymethods]
impl Client {
    #[new]
    #[pyo3(signature = (addr=None, token=None, memory_limit=0))]
    fn new(addr: Option<PathBuf>, token: Option<String>, memory_limit: i64) -> Result<Client> {
        let mut options = Options::from_env();
        options.addr = addr.map(|addr| addr.to_string_lossy().into()).or(options.addr);
        options.token = token.or(options.token);
        options.memory_limit = memory_limit
            .try_into()
            .map_err(|_| Error::invalid("memory_limit cannot be negative"))?;
        options.may_block = true;
        options.on_warning = Arc::new(warn);
        let connection = PerProcess::new(cache::Client::new(options.clone())?);
        Ok(Client { shared: Arc::new((options, connection)), impatient: false })
    }

    /// The key's value, or None.
    fn get<'py>(&self, py: Python<'py>, key: Any) -> Result<Option<Bound<'py, PyBytes>>> {
        Ok(self.find(py, key)?.map(|found| values::copy(py, &found.0.executable)).transpose()?)
    }

    /// A read-only view of the key's value, mapped from the node's file, or None.
    fn view<'py>(&self, py: Python<'py>, key: Any) -> Result<Option<Bound<'py, PyMemoryView>>> {
        let key = key::key(key)?;
        let bytes = self.run(py, async |cache| cache.view(&key).await)?;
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
        options.notes = notes.map(self::notes).transpose()?.unwrap_or_default();
        options.replaces = replaces.map(|uid| unsigned("replaces", uid).map(Uid)).transpose()?;
        Ok(values::entry_info(
            py,
            self.run(py, async |cache| cache.put_with(&key, &value, options).await)?,
        )?)
    }

    /// Returns whether there was an entry.
    fn remove(&self, py: Python<'_>, key: Any) -> Result<bool> {
        let key = key::key(key)?;
        self.run(py, async |cache| cache.remove(&key).await)
    }

    /// Keeps the key's entry from being evicted or expiring. Returns whether there is one.
    fn pin(&self, py: Python<'_>, key: Any) -> Result<bool> {
        let key = key::key(key)?;
        self.run(py, async |cache| cache.pin(&key).await)
    }

    /// Returns whether the key has an entry.
    fn unpin(&self, py: Python<'_>, key: Any) -> Result<bool> {
        let key = key::key(key)?;
        self.run(py, async |cache| cache.unpin(&key).await)
    }

    /// The key's value, which one worker of the cluster compiles while the others wait.
    ///
    /// It raises only what `compile` raises, and `InvalidArgument`. If the cache cannot help, or
    /// the lease holder is still at work after `timeout` seconds, it warns and calls `compile`.
    #[pyo3(signature = (key, compile, timeout=Some(3600.0)), text_signature = "($self, key, compile, timeout=3600)")]
    fn get_or_compile<'py>(
        &self,
        py: Python<'py>,
        key: Any,
        compile: Any,
        timeout: Option<f64>,
    ) -> Result<Bound<'py, PyBytes>> {
        let (key, compile, timeout) =
            (key::key(key)?, callable("compile", compile)?, seconds("timeout", timeout)?);
        let executable = self.run(py, async |cache| {
            cache.get_or_compile(&key, async || compiled(&compile), Some(timeout)).await
        })?;
        Ok(values::copy(py, &executable)?)
    }

    /// `get_or_compile` for each key of a dict. Workers that ask for the same keys share the work.
    #[pyo3(signature = (compiles, timeout=Some(3600.0)), text_signature = "($self, compiles, timeout=3600)")]
    fn get_or_compile_all<'py>(
        &self,
        py: Python<'py>,
        compiles: Any,
        timeout: Option<f64>,
    ) -> Result<Bound<'py, PyDict>> {
        let (items, timeout) = (items("compiles", compiles)?, seconds("timeout", timeout)?);
        let keys = items.iter().map(|(key, _)| key::key(key)).collect::<Result<Vec<_>>>()?;
        let compiles = items
            .iter()
            .map(|(_, compile)| callable("compile", compile))
            .collect::<Result<Vec<_>>>()?;
        let compile = |index: usize| {
            let compile = &compiles[index];
            async move { compiled(compile) }
        };
        let programs = self
            .run(py, async |cache| cache.get_or_compile_all(&keys, compile, Some(timeout)).await)?;
        let result = PyDict::new(py);
        for ((key, _), program) in items.iter().zip(programs) {
            result.set_item(key, PyBytes::new(py, &program))?;
        }
        Ok(result)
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
        Fingerprints(self.clone())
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
        self.run(py, async |cache| cache.barrier(meeting).await)
    }

    /// One member runs `fn` over the values of all, in rank order, and all get its result.
    #[pyo3(signature = (name, r#fn, *, rank=None, size, value=None, timeout=None, warn_after=Some(30.0)))]
    #[pyo3(
        text_signature = "($self, name, fn, *, rank=None, size, value=b'', timeout=None, warn_after=30)"
    )]
    #[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn rendezvous<'py>(
        &self,
        py: Python<'py>,
        name: Any,
        r#fn: Any,
        rank: Option<Any>,
        size: Any,
        value: Option<Any>,
        timeout: Option<f64>,
        warn_after: Option<f64>,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let (meeting, function) =
            (meeting(name, rank, size, timeout, warn_after)?, callable("fn", r#fn)?);
        let value =
            value.map(|value| buffer("a rendezvous value", value)).transpose()?.unwrap_or_default();
        let mut raised = None;
        let function = async |values: Vec<Bytes>| {
            let result = Python::attach(|py| {
                let values: Vec<_> = values.iter().map(|value| PyBytes::new(py, value)).collect();
                PyResult::Ok(buffer("what fn returns", &function.bind(py).call1((values,))?)?)
            });
            result.map_err(|error| raised.insert(error).to_string())
        };
        let result = self
            .run(py, async |cache| cache.rendezvous(meeting, value, function).await)
            .map_err(PyErr::from);
        match (result, raised) {
            // The others have been told, and Ctrl-C is still Ctrl-C.
            (_, Some(raised)) if !raised.is_instance_of::<PyException>(py) => Err(raised),
            (Err(error), Some(raised)) => {
                Err(error).inspect_err(|error| error.set_cause(py, Some(raised)))
            }
            (result, _) => Ok(PyBytes::new(py, &result?)),
        }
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
        self.run(name.py(), async |cache| cache.agree(meeting, value).await)
    }

    /// The same client, but failing at once while its node or the quorum is known to be away.
    fn impatient(&self) -> Client {
        Client { impatient: true, ..self.clone() }
    }

    /// The key's value with its uid and notes, or None.
    fn find(&self, py: Python<'_>, key: Any) -> Result<Option<Found>> {
        let key = key::key(key)?;
        Ok(self.run(py, async |cache| cache.find(&key).await)?.map(Found))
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
        Ok(claims::answer(py, self.run(py, async |cache| cache.claim(&key, wait, on_wait).await)?)?)
    }

    /// Tells the node why this worker cannot use the cache.
    fn report(&self, py: Python<'_>, problem: &str) -> Result<()> {
        self.run(py, async |cache| cache.report(problem).await)
    }
}

fn compiled(compile: &Py<PyAny>) -> Result<Value> {
    Python::attach(|py| values::value(&compile.bind(py).call0()?))
}

fn items<'py>(
    what: &str,
    mapping: Any<'_, 'py>,
) -> Result<Vec<(Bound<'py, PyAny>, Bound<'py, PyAny>)>> {
    let items = mapping.call_method0("items").map_err(|_| wrong_type(what, "a dict", mapping))?;
    Ok(items.try_iter()?.map(|item| item?.extract()).collect::<PyResult<_>>()?)
}

fn notes(mapping: Any) -> Result<Notes> {
    items("notes", mapping)?
        .iter()
        .map(|(name, note)| Ok((text("a note's name", name)?, text("a note", note)?)))
        .collect()
}

fn warn(message: &str) {
    call_back(|py| {
        let logger = py.import("logging")?.call_method1("getLogger", ("tpucache",))?;
        logger.call_method1("warning", ("tpucache: %s", message)).map(drop)
    });
}
