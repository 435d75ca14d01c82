//! Compares generated text with the file that is checked in.

use std::fs;
use std::path::Path;

/// `path` is from the repository's root.
pub fn assert_current(path: &str, text: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    if std::env::var_os("REGENERATE").is_some() {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, text).unwrap();
    }
    let stored = fs::read_to_string(&file).unwrap_or_default();
    let difference = stored.lines().zip(text.lines()).find(|(stored, made)| stored != made);
    assert!(
        stored == text,
        "{path} is stale (first at {difference:?}): run `REGENERATE=1 cargo test --test operator`",
    );
}
