//! Programs and entries, to and from the classes of `_values.py`.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use bytes::Bytes;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView};
use pyo3::{ffi, intern};
use rustix::mm::{Advice, madvise};
use tpucache_client::{EntryInfo, Executable, Program, Programs, Value};

use crate::arguments::buffer;
use crate::errors::{Failure, Result, wrong_type};

fn class<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import(intern!(py, "tpucache._values"))?.getattr(name)
}

/// Any buffer, or an `Entry`.
pub fn value(given: &Bound<'_, PyAny>) -> Result<Value> {
    if given.is_instance_of::<PyBytes>() || !given.is_instance(&class(given.py(), "Entry")?)? {
        return Ok(buffer("a value that is not an Entry", given)?.into());
    }
    let program_class = class(given.py(), "Program")?;
    let programs = |target: &str| -> Result<Vec<Program<Bytes>>> {
        let list = given.getattr(target)?;
        if list.is_none() {
            return Ok(Vec::new());
        }
        let items = list.try_iter().map_err(|_| wrong_type(target, "a list of Program", &list))?;
        items.map(|item| program(&item?, &program_class)).collect()
    };
    Ok(Programs {
        main: programs("main")?,
        sharding: programs("sharding")?,
        unsharding: programs("unsharding")?,
    }
    .into())
}

fn program(given: &Bound<'_, PyAny>, class: &Bound<'_, PyAny>) -> Result<Program<Bytes>> {
    if !given.is_instance(class)? {
        return Err(wrong_type("each item of an Entry", "a Program", given));
    }
    let part = |name| buffer(name, &given.getattr(name)?);
    Ok(Program {
        executable: part("executable")?,
        compiler_metadata: part("compiler_metadata")?,
        host_compute_metadata: part("host_compute_metadata")?,
        may_modify_variables: given.getattr("may_modify_variables")?.is_truthy()?,
    })
}

pub fn program_object<'py>(
    py: Python<'py>,
    program: &Program<Bytes>,
) -> PyResult<Bound<'py, PyAny>> {
    let [executable, compiler, host] = program.parts().map(|part| PyBytes::new(py, part));
    class(py, "Program")?.call1((executable, compiler, host, program.may_modify_variables))
}

pub fn entry_info(py: Python<'_>, info: EntryInfo) -> PyResult<Bound<'_, PyAny>> {
    class(py, "EntryInfo")?.call1((info.uid.0, info.proto_keys, info.created, info.durable))
}

pub fn copy<'py>(py: Python<'py>, executable: &Executable) -> Result<Bound<'py, PyBytes>> {
    match executable {
        Executable::Bytes(bytes) => Ok(PyBytes::new(py, bytes)),
        Executable::File { size, .. } => filled(py, *size, |room| executable.fill(room)),
    }
}

/// `copy`, for a call that has let go of the GIL. The outer error is the cache's, and the inner is
/// Python's.
pub fn copy_attached(executable: Executable) -> tpucache_client::Result<Result<Py<PyBytes>>> {
    match Python::attach(|py| copy(py, &executable).map(Py::from)) {
        Err(Failure::Cache(unreadable)) => Err(unreadable),
        copy => Ok(copy),
    }
}

/// A new `bytes` object. `fill` runs without the GIL, and must write every byte.
#[expect(unsafe_code, reason = "PyO3 would first clear the object, which takes as long again")]
fn filled(
    py: Python<'_>,
    size: usize,
    fill: impl FnOnce(&mut [MaybeUninit<u8>]) -> tpucache_client::Result<()> + Send,
) -> Result<Bound<'_, PyBytes>> {
    // SAFETY: given no source, Python makes an object with room for `size` bytes. Nothing else
    // refers to it yet, and it is returned only once all of them have been written.
    let (object, room) = unsafe {
        let object = ffi::PyBytes_FromStringAndSize(std::ptr::null(), size as ffi::Py_ssize_t);
        let object = Bound::from_owned_ptr_or_err(py, object)?;
        let start = ffi::PyBytes_AsString(object.as_ptr());
        (object, std::slice::from_raw_parts_mut(start.cast::<MaybeUninit<u8>>(), size))
    };
    py.detach(|| fill(populated(room)))?;
    Ok(object.cast_into().map_err(PyErr::from)?)
}

/// Most of the time of a copy into fresh memory goes to its page faults. This takes them at once.
#[expect(unsafe_code, reason = "there is no safe way to give this advice")]
fn populated(memory: &mut [MaybeUninit<u8>]) -> &mut [MaybeUninit<u8>] {
    const LARGEST_PAGE: usize = 64 << 10;
    let aligned = memory.as_ptr().align_offset(LARGEST_PAGE).min(memory.len());
    let pages = &mut memory[aligned..];
    let (start, length) = (pages.as_mut_ptr().cast(), pages.len() / LARGEST_PAGE * LARGEST_PAGE);
    // SAFETY: the memory is borrowed whole, and this advice leaves its contents as they are.
    let _only_advice = unsafe { madvise(start, length, Advice::LinuxPopulateWrite) };
    memory
}

pub fn view(py: Python<'_>, bytes: Bytes) -> PyResult<Bound<'_, PyMemoryView>> {
    PyMemoryView::from(Bound::new(py, Mapped(bytes))?.as_any())
}

/// Keeps a mapping alive for as long as a `memoryview` of it.
#[pyclass(frozen, module = "tpucache")]
struct Mapped(Bytes);

#[expect(unsafe_code, reason = "the buffer protocol is how Python sees a mapped file")]
#[pymethods]
impl Mapped {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let bytes = &this.get().0;
        let (start, length) = (bytes.as_ptr().cast_mut().cast(), bytes.len() as ffi::Py_ssize_t);
        // SAFETY: `view` comes from Python. It is filled as read-only, and with a reference to
        // `this`, whose bytes neither move nor change.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, length, 1, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}
