//! Keys are any text within their limit, and no text upsets their parser.

use proptest::prelude::*;
use tpucache_core::{Error, Key, limits};

proptest! {
    #![proptest_config(ProptestConfig { cases: 512, ..crate::seeded() })]

    #[test]
    fn any_text_is_a_proto_key_that_prints_and_parses_to_itself_or_is_invalid(
        text in prop_oneof![r"[a|\\:é\x00]{0,8}:[0-9+-]{0,2}", any::<String>()],
    ) {
        match Key::from_proto_key(&text) {
            Ok((key, core)) => prop_assert_eq!(Key::from_proto_key(&key.proto_key(core)), Ok((key, core))),
            Err(error) => prop_assert!(matches!(error, Error::InvalidArgument(_))),
        }
    }

    #[test]
    fn a_key_is_taken_just_if_it_has_a_prefix_and_its_bytes_are_within_the_limit(
        letter: char,
        counts in [prop_oneof![0..3_usize, 1020..1028_usize], prop_oneof![0..3_usize, 3068..3076_usize]],
    ) {
        let [prefix, session] = counts.map(|count| letter.to_string().repeat(count));
        let fits = !prefix.is_empty() && (prefix.len() + session.len()) as u64 <= limits::KEY.most;
        prop_assert_eq!(Key::new(prefix, session, String::new()).is_ok(), fits);
    }
}
