//! Keys: their parts, the names that an entry is filed under, and their printed form.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, Team, limits};

/// A prefix and, for a program with guaranteed constants, a session handle and the constants'
/// fingerprint. A part that is absent is empty. Clones share their text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Parts", into = "Parts")]
pub struct Key {
    /// It comes first, so that a team's keys sort together. A key does not print it.
    team: Team,
    prefix: Arc<str>,
    /// The handle and the fingerprint, unless both are empty. Keeping them apart halves most keys'
    /// size.
    constants: Option<Arc<[Arc<str>; 2]>>,
}

/// A key as it is stored and sent.
#[derive(Serialize, Deserialize)]
struct Parts {
    #[serde(default, skip_serializing_if = "Team::is_default")]
    team: Team,
    prefix: Arc<str>,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    session_handle: Arc<str>,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    const_fingerprint: Arc<str>,
}

impl From<Parts> for Key {
    fn from(parts: Parts) -> Key {
        let bare = Key { team: parts.team, prefix: parts.prefix, constants: None };
        bare.with_constants(&parts.session_handle, &parts.const_fingerprint)
    }
}

impl From<Key> for Parts {
    fn from(Key { team, prefix, constants }: Key) -> Parts {
        let [session_handle, const_fingerprint] = constants.as_deref().cloned().unwrap_or_default();
        Parts { team, prefix, session_handle, const_fingerprint }
    }
}

impl Key {
    pub fn new(prefix: String, session_handle: String, const_fingerprint: String) -> Result<Key> {
        limits::KEY.check_nonempty(prefix.len() as u64)?;
        let bare = Key::lower_bound(Team::DEFAULT, &prefix);
        let key = bare.with_constants(&session_handle, &const_fingerprint);
        limits::KEY.check(key.size()).map(|()| key)
    }

    fn with_constants(&self, session_handle: &str, const_fingerprint: &str) -> Key {
        let parts = [session_handle, const_fingerprint];
        let constants = (parts != [""; 2]).then(|| parts.map(Arc::from).into());
        Key { constants, ..self.clone() }
    }

    pub fn plain(prefix: impl Into<String>) -> Result<Key> {
        Key::new(prefix.into(), String::new(), String::new())
    }

    pub fn in_team(self, team: Team) -> Key {
        Key { team, ..self }
    }

    /// Sorts before every key of the team whose prefix starts with `prefix`.
    pub(crate) fn lower_bound(team: Team, prefix: &str) -> Key {
        Key { team, prefix: prefix.into(), constants: None }
    }

    /// A range with every key of the function, since `.` is the character after `-`.
    pub(crate) fn range_of(team: Team, function: &str) -> Range<Key> {
        let bound = |end| Key::lower_bound(team, &format!("{function}{end}"));
        bound('-')..bound('.')
    }

    /// The oldest protocol version in which this key can be stored.
    pub fn protocol(&self) -> u32 {
        let Key { team, prefix: _, constants: _ } = self;
        team.protocol()
    }

    pub fn team(&self) -> Team {
        self.team
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn session_handle(&self) -> &str {
        self.constants.as_deref().map_or("", |[handle, _]| handle)
    }

    pub fn const_fingerprint(&self) -> &str {
        self.constants.as_deref().map_or("", |[_, fingerprint]| fingerprint)
    }

    /// `NAME`, if this is one of JAX's keys: `NAME-DIGEST`, with a SHA-256 in hex.
    pub fn function(&self) -> Option<&str> {
        let (name, digest) = self.prefix.rsplit_once('-')?;
        (digest.len() == 64 && digest.bytes().all(|digit| digit.is_ascii_hexdigit()))
            .then_some(name)
    }

    /// The bytes in all of its parts.
    pub fn size(&self) -> u64 {
        (self.prefix.len() + self.session_handle().len() + self.const_fingerprint().len()) as u64
    }

    pub fn is_plain(&self) -> bool {
        self.constants.is_none()
    }

    /// The one or two names that this key is filed under, in the order of a lookup.
    pub fn names(&self) -> impl Iterator<Item = Cow<'_, Key>> {
        let by_session =
            self.has_two_names().then(|| self.with_constants(self.session_handle(), ""));
        by_session.map(Cow::Owned).into_iter().chain([self.shared_name()])
    }

    /// The name that all sessions with the same constants have in common.
    pub fn shared_name(&self) -> Cow<'_, Key> {
        if !self.has_two_names() {
            return Cow::Borrowed(self);
        }
        Cow::Owned(self.with_constants("", self.const_fingerprint()))
    }

    fn has_two_names(&self) -> bool {
        !self.session_handle().is_empty() && !self.const_fingerprint().is_empty()
    }

    /// `<key>:<core>`, TensorFlow's name for one program.
    pub fn proto_key(&self, core: u32) -> String {
        format!("{self}:{core}")
    }

    pub fn from_proto_key(proto_key: &str) -> Result<(Key, u32)> {
        let malformed = || {
            let shown = limits::abridge(proto_key);
            Error::invalid(format!("malformed proto key {shown:?}: expected <key>:<core>"))
        };
        let (printed, core) = proto_key.rsplit_once(':').ok_or_else(malformed)?;
        let number = core.parse::<u32>().ok().filter(|number| number.to_string() == core);
        Ok((Key::from_printed(printed)?, number.ok_or_else(malformed)?))
    }

    pub fn from_printed(printed: &str) -> Result<Key> {
        if !printed.contains('|') {
            return Key::plain(printed);
        }
        let (mut parts, mut part) = (Vec::new(), String::new());
        let mut characters = printed.chars();
        while let Some(character) = characters.next() {
            match character {
                '|' => parts.push(std::mem::take(&mut part)),
                '\\' => part.extend(characters.next()),
                _ => part.push(character),
            }
        }
        match parts.as_mut_slice() {
            [] => Key::plain(part),
            [prefix, handle] => Key::new(std::mem::take(prefix), std::mem::take(handle), part),
            // No key prints like this, so it can only be a plain key that was not escaped.
            _ => Key::plain(printed),
        }
    }
}

/// `prefix` or `prefix|session_handle|fingerprint`. No two keys print alike: wherever a `|`
/// appears, each `|` and `\` inside a part has a `\` before it.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_plain() && !self.prefix.contains('|') {
            return f.write_str(&self.prefix);
        }
        let parts = [self.prefix(), self.session_handle(), self.const_fingerprint()];
        let escaped = parts.map(|part| part.replace('\\', r"\\").replace('|', r"\|"));
        f.write_str(&escaped[..if self.is_plain() { 1 } else { 3 }].join("|"))
    }
}
