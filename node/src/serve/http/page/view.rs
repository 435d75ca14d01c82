//! What the reader has chosen to see, which is all in the page's address.

use tpucache_core::history::Span;

#[derive(Clone, Copy, Default)]
pub(super) struct View {
    pub span: Span,
    /// Long lists are not cut short.
    pub all: bool,
    /// The page does not reload itself.
    pub paused: bool,
}

impl View {
    /// Names that it does not know may be a proxy's, and are passed over.
    pub fn parse(query: &str) -> Result<View, &'static str> {
        let mut view = View::default();
        for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
            match &*name {
                "span" => {
                    let span = Span::ALL.into_iter().find(|&span| span_name(span) == value);
                    view.span = span.ok_or("span must be hour, day or week\n")?;
                }
                "all" => view.all = true,
                "paused" => view.paused = true,
                _ => {}
            }
        }
        Ok(view)
    }

    pub fn link(self) -> String {
        let all = if self.all { "&all" } else { "" };
        let paused = if self.paused { "&paused" } else { "" };
        format!("?span={}{all}{paused}", span_name(self.span))
    }
}

pub(super) fn span_name(span: Span) -> &'static str {
    match span {
        Span::Hour => "hour",
        Span::Day => "day",
        Span::Week => "week",
    }
}
