//! Packed notes are the map that they were made from, to readers and on disk.

use proptest::prelude::*;
use tpucache_core::{Notes, PackedNotes};

proptest! {
    #[test]
    fn packing_changes_neither_the_notes_nor_their_stored_form(
        notes in prop::collection::btree_map("[0-9:é]{0,12}", "[0-9:é\n]{0,12}", 0..6),
    ) {
        let packed = PackedNotes::from(notes.clone());
        let stored = rmp_serde::to_vec_named::<Notes>(&notes).unwrap();

        prop_assert!(notes.iter().all(|(name, note)| packed.get(name) == Some(note)));
        prop_assert_eq!(packed.unpack(), notes);
        prop_assert_eq!(&rmp_serde::to_vec_named(&packed).unwrap(), &stored);
        prop_assert_eq!(rmp_serde::from_slice::<PackedNotes>(&stored).unwrap(), packed);
    }
}
