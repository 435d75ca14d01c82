//! Token files: one token a line, the current one first.

/// The tokens in a file's text, however its editor began the file and ended its lines.
pub fn parse(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{feff}')
        .split(['\r', '\n'])
        .map(str::trim)
        .filter(|line| !line.is_empty())
}

/// Whether a token can travel in a header.
pub fn is_valid(token: &str) -> bool {
    token.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ')
}
