//! Makes all randomness in this process come from one seed.
//!
//! The node, openraft, Tokio and every hash map get theirs from the C library's `getrandom`. A
//! program's own function of that name takes its place.

use std::sync::OnceLock;

use blake3::OutputReader;
use parking_lot::Mutex;

static STREAM: OnceLock<Mutex<OutputReader>> = OnceLock::new();

/// Call this before anything has drawn a random number.
pub fn seed(seed: u64) {
    let stream = blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof();
    assert!(STREAM.set(Mutex::new(stream)).is_ok(), "randomness was drawn before it was seeded");
}

/// # Safety
///
/// `buffer` must be valid for writes of `length` bytes.
#[expect(unsafe_code, reason = "this stands in for a function of the C library")]
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut u8, length: usize, _flags: u32) -> isize {
    if length > 0 {
        // The process that only starts the runs has no seed, and needs no good numbers.
        let stream = STREAM.get_or_init(|| Mutex::new(blake3::Hasher::new().finalize_xof()));
        // SAFETY: the caller's promise.
        stream.lock().fill(unsafe { std::slice::from_raw_parts_mut(buffer, length) });
    }
    length as isize
}
