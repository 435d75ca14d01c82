use proptest::prelude::*;
use tpucache_core::{Error, Key};

fn any_key() -> impl Strategy<Value = Key> {
    (r"[a|\\:é]{1,4}", r"[a|\\:]{0,2}", r"[a|\\:]{0,2}")
        .prop_map(|(prefix, handle, constants)| Key::new(prefix, handle, constants).unwrap())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2048, ..crate::seeded() })]

    /// So no two keys print alike.
    #[test]
    fn a_proto_key_gives_back_its_key_and_core(key in any_key(), core: u32) {
        prop_assert_eq!(Key::from_proto_key(&key.proto_key(core)), Ok((key, core)));
    }
}

#[test]
fn keys_print_as_tensorflow_prints_them() {
    let printed = |parts: [&str; 3]| {
        Key::new(parts[0].into(), parts[1].into(), parts[2].into()).unwrap().proto_key(2)
    };
    assert_eq!(printed(["abc", "", ""]), "abc:2");
    assert_eq!(printed(["abc", "s", "f"]), "abc|s|f:2");
    assert_eq!(printed([r"a\b", "", ""]), r"a\b:2");
    assert_eq!(printed(["abc|s|f", "", ""]), r"abc\|s\|f:2");
}

#[test]
fn a_malformed_proto_key_is_invalid() {
    for proto_key in
        ["", "abc", "abc:", ":0", "abc:-1", "abc:+1", "abc:01", "abc:x", "abc:4294967296"]
    {
        assert!(
            matches!(Key::from_proto_key(proto_key), Err(Error::InvalidArgument(_))),
            "{proto_key}"
        );
    }
}

#[test]
fn the_limit_counts_the_bytes_of_all_parts() {
    assert!(Key::plain("é".repeat(2048)).is_ok());
    assert!(Key::plain("é".repeat(2049)).is_err());
    assert!(Key::new("a".repeat(4095), "b".into(), "c".into()).is_err());
}

#[test]
fn a_key_can_be_read_back_from_how_it_is_shown() {
    for text in ["plain", "a\tb\nc\u{1b}[2J", "left\u{202e}right", "back\\slash \\u{41}"] {
        let shown = tpucache_core::text::printable(text);
        assert!(!shown.contains(['\n', '\u{202e}']));
        assert_eq!(tpucache_core::text::unescaped(&shown), text);
    }
}
