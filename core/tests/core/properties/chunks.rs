//! No change to a chunk or to an outline goes unnoticed.

use proptest::prelude::*;
use proptest::sample::Index;
use tpucache_core::Blob;
use tpucache_core::chunks::{CHUNK_BYTES, Outline, Outliner};

fn any_blob() -> impl Strategy<Value = (Vec<u8>, Outline)> {
    (1..4 * CHUNK_BYTES).prop_map(|size| {
        let mut bytes = vec![0; size];
        blake3::Hasher::new().finalize_xof().fill(&mut bytes);
        let mut outliner = Outliner::default();
        outliner.update(&bytes);
        (bytes, outliner.finish())
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, ..crate::seeded() })]

    #[test]
    fn an_altered_byte_fails_its_own_chunk_and_no_other(
        (mut bytes, outline) in any_blob(),
        place: Index,
        change in 1..=u8::MAX,
    ) {
        let place = place.index(bytes.len());
        bytes[place] ^= change;
        for (index, chunk) in bytes.chunks(CHUNK_BYTES).enumerate() {
            prop_assert_eq!(outline.verifies(index, chunk), index != place / CHUNK_BYTES);
        }
    }

    #[test]
    fn an_outline_with_an_altered_byte_is_refused(
        (_, outline) in any_blob(),
        place: Index,
        change in 1..=u8::MAX,
    ) {
        let mut hashes = outline.encode().to_vec();
        *place.get_mut(&mut hashes) ^= change;
        prop_assert_eq!(Outline::decode(outline.blob(), &hashes), None);
    }

    #[test]
    fn a_blob_cannot_pass_for_one_of_another_size(
        (bytes, outline) in any_blob(),
        size in prop_oneof![1..5 * CHUNK_BYTES as u64, any::<u64>()],
    ) {
        let claimed = Outline::decode(Blob { size, ..outline.blob() }, outline.encode());
        let passes = claimed.is_some_and(|claimed| {
            bytes.chunks(CHUNK_BYTES).enumerate().all(|(index, chunk)| claimed.verifies(index, chunk))
        });
        prop_assert_eq!(passes, size == bytes.len() as u64);
    }
}
