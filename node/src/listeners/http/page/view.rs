//! What the reader has chosen to see, which is all in the page's address.

use tpucache_core::history::Span;
use tpucache_core::{Key, limits};
use url::form_urlencoded::{Serializer, parse};

pub(super) const REFRESH_SECONDS: u32 = 10;

#[derive(Clone, Default)]
pub(super) struct View {
    pub subject: Subject,
    /// The team that an admin looks at, in place of all.
    pub team: Option<String>,
    pub span: Span,
    /// Long lists are not cut short.
    pub all: bool,
    /// The page does not refresh itself.
    pub paused: bool,
}

#[derive(Clone, Default)]
pub(super) enum Subject {
    #[default]
    Cluster,
    Job(String),
    Entry(Key),
    Search(String),
}

impl Subject {
    pub const PATHS: [&str; 4] = ["/", "/job", "/entry", "/search"];
}

impl View {
    /// Names that it does not know may be a proxy's, and are passed over.
    pub fn parse(path: &str, query: &str) -> Result<View, &'static str> {
        let given = |name| parse(query.as_bytes()).find(|it| it.0 == name).map(|it| it.1);
        let subject = match path {
            "/job" => Subject::Job(limits::job_name(&given("name").ok_or("name is missing\n")?)),
            "/entry" => {
                let key = Key::from_printed(&given("key").unwrap_or_default());
                Subject::Entry(key.map_err(|_| "key is missing, or too long\n")?)
            }
            "/search" => Subject::Search(limits::abridge(&given("q").unwrap_or_default())),
            _ => Subject::Cluster,
        };
        let named = |name| Span::ALL.into_iter().find(|&span| span_name(span) == name);
        let span = given("span").map_or(Some(Span::default()), named);
        let span = span.ok_or("span must be hour, day or week\n")?;
        let [all, paused] = ["all", "paused"].map(|name| given(name).is_some());
        Ok(View { subject, team: given("team").map(Into::into), span, all, paused })
    }

    pub fn link(&self) -> String {
        let (path, name, value) = match &self.subject {
            Subject::Cluster => ("./", "span", span_name(self.span).into()),
            Subject::Job(name) => ("job", "name", name.clone()),
            Subject::Entry(key) => ("entry", "key", key.to_string()),
            Subject::Search(query) => ("search", "q", query.clone()),
        };
        let team = self.team.iter().map(|team| ("team", team));
        let query =
            Serializer::new(String::new()).append_pair(name, &value).extend_pairs(team).finish();
        let all = if self.all { "&all" } else { "" };
        let paused = if self.paused { "&paused" } else { "" };
        format!("{path}?{query}{all}{paused}")
    }

    pub fn link_to(&self, subject: Subject) -> String {
        self.link_in(self.team.as_deref(), subject)
    }

    pub fn link_in(&self, team: Option<&str>, subject: Subject) -> String {
        View { subject, team: team.map(Into::into), paused: self.paused, ..View::default() }.link()
    }
}

pub(super) fn span_name(span: Span) -> &'static str {
    match span {
        Span::Hour => "hour",
        Span::Day => "day",
        Span::Week => "week",
    }
}
