//! A sketch as it is stored and sent.

use std::io::Read;

use prost::Message;
use tpucache_core::why::Sketch;

use crate::v1;

pub const MOST_BYTES: usize = 1 << 20;
const MOST_UNPACKED_BYTES: u64 = 32 << 20;
/// Lower ones leave a sketch half as large again, and it can be a fifth of its entry.
const LEVEL: i32 = 9;

/// It leaves out as many operations as it must to fit, and is empty if even that is not enough.
pub fn pack(mut sketch: Sketch) -> Vec<u8> {
    loop {
        let plain = v1::Sketch { parts: sketch.0.clone() }.encode_to_vec();
        let packed = zstd::bulk::compress(&plain, LEVEL).expect("it writes to memory");
        if packed.len() <= MOST_BYTES {
            return packed;
        } else if !sketch.halve() {
            return Vec::new();
        }
    }
}

pub fn unpack(packed: &[u8]) -> Option<Sketch> {
    let mut plain = Vec::new();
    zstd::Decoder::new(packed).ok()?.take(MOST_UNPACKED_BYTES).read_to_end(&mut plain).ok()?;
    Some(Sketch(v1::Sketch::decode(&plain[..]).ok()?.parts)).filter(|it| !it.0.is_empty())
}
