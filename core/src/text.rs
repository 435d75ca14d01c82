//! Users' text as a terminal or a page shows it, and the way back.

/// Escapes what could move the cursor, fake a line, or turn its neighbours round.
pub fn printable(text: &str) -> String {
    text.chars().fold(String::new(), |mut shown, character| {
        if is_hidden(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
        shown
    })
}

/// The text that [`printable`] would show like this, if it had escapes.
pub fn unescaped(shown: &str) -> String {
    let (mut text, mut rest) = (String::new(), shown);
    while let Some(first) = rest.chars().next() {
        let (character, after) = escape_at(rest).unwrap_or((first, &rest[first.len_utf8()..]));
        text.push(character);
        rest = after;
    }
    text
}

fn escape_at(shown: &str) -> Option<(char, &str)> {
    match shown.strip_prefix('\\')?.split_at_checked(1)? {
        ("n", rest) => Some(('\n', rest)),
        ("r", rest) => Some(('\r', rest)),
        ("t", rest) => Some(('\t', rest)),
        ("u", rest) => {
            let (digits, rest) = rest.strip_prefix('{')?.split_once('}')?;
            let character = char::from_u32(u32::from_str_radix(digits, 16).ok()?)?;
            is_hidden(character).then_some((character, rest))
        }
        _ => None,
    }
}

fn is_hidden(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
