use proptest::prelude::*;
use tpucache_core::chunks::{CHUNK_BYTES, Outline, Outliner};
use tpucache_core::{Blob, Digest};

fn outlined(size: usize, cut: usize) -> (Vec<u8>, Outline) {
    let mut bytes = vec![0; size];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    let mut outliner = Outliner::default();
    bytes.chunks(cut).for_each(|piece| outliner.update(piece));
    (bytes, outliner.finish())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, ..crate::seeded() })]

    #[test]
    fn an_outline_adds_up_to_the_plain_hash_and_verifies_each_chunk(
        chunks in 1..8_usize,
        short_by in prop_oneof![Just(0), Just(1), Just(CHUNK_BYTES - 1), 0..CHUNK_BYTES],
        cut in 1000..3 * CHUNK_BYTES,
    ) {
        let (bytes, outline) = outlined(chunks * CHUNK_BYTES - short_by, cut);
        let blob = Blob { digest: Digest::of(&bytes), size: bytes.len() as u64 };
        prop_assert_eq!(Outline::decode(blob, outline.encode()), Some(outline.clone()));
        for (index, chunk) in bytes.chunks(CHUNK_BYTES).enumerate() {
            prop_assert!(outline.verifies(index, chunk));
        }
    }
}

#[test]
fn a_chunk_that_is_altered_cut_or_misplaced_is_refused() {
    let (bytes, outline) = outlined(3 * CHUNK_BYTES, CHUNK_BYTES);
    let mut chunk = bytes[..CHUNK_BYTES].to_vec();
    assert!(!outline.verifies(1, &chunk));
    assert!(!outline.verifies(3, &chunk));
    assert!(!outline.verifies(0, &chunk[1..]));
    chunk[7] ^= 1;
    assert!(!outline.verifies(0, &chunk));
}

#[test]
fn an_outline_that_is_altered_or_cut_is_refused() {
    let (_, outline) = outlined(3 * CHUNK_BYTES, CHUNK_BYTES);
    let (blob, mut hashes) = (outline.blob(), outline.encode().to_vec());
    for cut in [&hashes[..0], &hashes[..64], &hashes[..95], &blob.digest.0] {
        assert_eq!(Outline::decode(blob, cut), None);
    }
    hashes[40] ^= 1;
    assert_eq!(Outline::decode(blob, &hashes), None);
}
