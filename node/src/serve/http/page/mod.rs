//! The status page. It is rendered whole on the node and has no script, so that it can forbid all.

mod charts;
mod entries;
mod nodes;
mod parts;
mod summary;
mod view;
mod words;
mod workers;

use std::sync::Arc;

use axum::Router;
use axum::extract::{RawQuery, State};
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use maud::{DOCTYPE, Markup, html};
use tokio::sync::Semaphore;
use tpucache_core::Time;
use tpucache_core::uplink::Lookups;
use tpucache_proto::v1::{ActivityResponse, StatusResponse};

use self::view::View;
use crate::node::{Node, now};

const REFRESH_SECONDS: u32 = 10;
/// Each goes through all entries, and a crowd of onlookers must not slow the workers.
const RENDERS_AT_ONCE: usize = 4;

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; img-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

pub(super) fn route() -> Router<Arc<Node>> {
    let renders = Arc::new(Semaphore::new(RENDERS_AT_ONCE));
    let in_turn = async move |State(node): State<Arc<Node>>, RawQuery(query)| {
        let _turn = renders.acquire().await;
        show(&node, &query.unwrap_or_default()).await
    };
    Router::new().route("/", get(in_turn))
}

pub(super) fn assets() -> Router<Arc<Node>> {
    let asset = |kind, text: &'static str| get(([(header::CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/style.css", asset("text/css", include_str!("style.css")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("icon.svg")))
}

async fn show(node: &Arc<Node>, query: &str) -> Response {
    let view = match View::parse(query) {
        Ok(view) => view,
        Err(why) => return (StatusCode::BAD_REQUEST, HEADERS, why).into_response(),
    };
    let (mut status, activity) = tokio::join!(node.status(), node.activity());
    // What the leader says of this node is up to a second old.
    if let Some(me) = status.nodes.iter_mut().find(|it| it.id == status.id) {
        (me.hits, me.misses, me.saved_seconds) = (status.hits, status.misses, status.saved_seconds);
    }
    let (name, history) = (node.me.name.clone(), node.usage.history(view.span));
    let page = Page { name, status, activity, history, view, now: now() };
    (HEADERS, Html(page.render().into_string())).into_response()
}

/// All that one view of the page shows.
struct Page {
    /// Of the node that answers.
    name: String,
    status: StatusResponse,
    activity: ActivityResponse,
    history: Vec<Lookups>,
    view: View,
    now: Time,
}

impl Page {
    /// Its links are relative, so that it works under a proxy's path too.
    fn render(&self) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    @if !self.view.paused { meta http-equiv="refresh" content=(REFRESH_SECONDS); }
                    title { "tpucache on " (self.name) }
                    link rel="stylesheet" href="style.css";
                    link rel="icon" href="icon.svg";
                }
                body {
                    (self.masthead())
                    main {
                        (self.alarms())
                        (self.figures())
                        (self.charts())
                        (self.inactive_workers())
                        div.pair { (self.compiles()) (self.rendezvous()) }
                        (self.misses())
                        div.pair { (self.biggest()) (self.most_used()) }
                        (self.nodes())
                    }
                    (self.footer())
                }
            }
        }
    }
}
