//! What one check has found.

use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    Ok,
    /// The cache works, but less well than it could.
    Warning,
    Error,
}

pub struct Finding {
    check: &'static str,
    pub level: Level,
    text: String,
    remedy: Option<String>,
}

/// A check's name. Whatever it finds wrong must come with a remedy.
#[derive(Clone, Copy)]
pub struct Check(pub &'static str);

impl Check {
    pub fn ok(self, text: impl Into<String>) -> Finding {
        Finding { check: self.0, level: Level::Ok, text: text.into(), remedy: None }
    }

    pub fn warning(self, text: impl Into<String>, remedy: impl Into<String>) -> Finding {
        Finding { level: Level::Warning, remedy: Some(remedy.into()), ..self.ok(text) }
    }

    pub fn error(self, text: impl Into<String>, remedy: impl Into<String>) -> Finding {
        Finding { level: Level::Error, ..self.warning(text, remedy) }
    }
}

impl Finding {
    fn level_name(&self) -> &'static str {
        match self.level {
            Level::Ok => "ok",
            Level::Warning => "warning",
            Level::Error => "error",
        }
    }

    pub fn as_rows(&self) -> impl Iterator<Item = [String; 3]> {
        let remedy = |remedy| [String::new(), String::new(), format!("fix: {remedy}")];
        let found = [self.level_name().into(), self.check.into(), self.text.clone()];
        [found].into_iter().chain(self.remedy.as_ref().map(remedy))
    }

    pub fn as_json(&self) -> Value {
        let Finding { check, text, remedy, .. } = self;
        json!({ "check": check, "level": self.level_name(), "text": text, "fix": remedy })
    }
}
