//! The status page. It is rendered whole on the node, and its one script only fetches it anew.

mod charts;
mod entries;
mod jobs;
mod nodes;
mod parts;
mod summary;
mod teams;
mod view;
mod words;
mod workers;

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderName, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use maud::{DOCTYPE, Markup, html};
use tokio::sync::Semaphore;
use tpucache_core::Scope;
use tpucache_core::access::Grant;
use tpucache_core::text::printable;
use tpucache_proto::v1::Job;

use self::parts::Page;
use self::view::{REFRESH_SECONDS, Subject, View};
use crate::calls::Calls;
use crate::listeners::served::Served;
use crate::seams::clock::now;

/// Each goes through all entries, and a crowd of onlookers must not slow the workers.
const RENDERS_AT_ONCE: usize = 4;

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; img-src 'self'; script-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

pub(super) fn route() -> Router<Arc<Served>> {
    let renders = Arc::new(Semaphore::new(RENDERS_AT_ONCE));
    let in_turn = async move |State(node): State<Arc<Served>>, Extension(grant), uri: Uri| {
        let _turn = renders.acquire().await;
        show(&node.calls, &grant, &uri).await
    };
    Subject::PATHS
        .iter()
        .fold(Router::new(), |routes, path| routes.route(path, get(in_turn.clone())))
}

pub(super) fn assets() -> Router<Arc<Served>> {
    let asset = |kind, text: &'static str| get(([(header::CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/style.css", asset("text/css", include_str!("style.css")))
        .route("/refresh.js", asset("text/javascript", include_str!("refresh.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("icon.svg")))
}

async fn show(calls: &Calls, grant: &Grant, uri: &Uri) -> Response {
    let view = match View::parse(uri.path(), uri.query().unwrap_or_default()) {
        Ok(view) => view,
        Err(why) => return (StatusCode::BAD_REQUEST, HEADERS, why).into_response(),
    };
    calls.jobs.catch_up().await;
    let mut status = calls.status.with_voters(grant).await;
    // What the leader says of this node is up to a second old.
    if let Some(me) = status.nodes.iter_mut().find(|it| it.id == status.id) {
        (me.hits, me.misses) = (status.hits, status.misses);
    }
    let page = Page { name: calls.status.name().into(), status, view, now: now() };
    let (code, content) = match page.content(calls, grant).await {
        Ok(content) => (StatusCode::OK, content),
        Err(why) => (StatusCode::NOT_FOUND, html! { p.card.empty { (parts::text(&why)) } }),
    };
    (code, HEADERS, Html(page.frame(content).into_string())).into_response()
}

impl Page {
    async fn content(&self, calls: &Calls, grant: &Grant) -> Result<Markup, String> {
        let &Grant { team, scope, .. } = grant;
        Ok(match &self.view.subject {
            Subject::Cluster => self.cluster(calls, scope).await,
            Subject::Job(name) => {
                let (name, job) = calls.jobs.find(team, name).await.map_err(|it| it.to_string())?;
                let entries =
                    calls.activity.of_keys(grant, &Vec::from_iter(job.keys().cloned())).await;
                let misses = calls.misses.of_job(team, name.clone()).await.misses;
                self.job(&Job::new(team.own(&name), &job), &entries, &misses)
            }
            Subject::Entry(key) => {
                let why = calls
                    .misses
                    .of_key(grant, key.clone(), false)
                    .await
                    .map_err(|it| it.to_string())?;
                if !why.known {
                    return Err(format!("The cache knows nothing of {key}."));
                }
                let entry = calls.activity.of_keys(grant, std::slice::from_ref(key)).await.pop();
                let users = calls.jobs.list(scope, None, Some(&key.clone().in_team(team))).await;
                self.entry(key, entry, &why, &users)
            }
            Subject::Search(query) => {
                let (found, count) = calls.activity.search(scope, query, entries::MOST_FOUND).await;
                self.found(&found, count)
            }
        })
    }

    async fn cluster(&self, calls: &Calls, scope: Scope) -> Markup {
        let (activity, jobs) =
            tokio::join!(calls.activity.summary(scope), calls.jobs.list(scope, None, None));
        html! {
            (self.revocations(&jobs))
            (self.figures())
            (self.teams())
            (self.jobs(&jobs))
            (self.charts(&calls.status.history(scope, self.view.span)))
            (self.inactive_workers(&activity.inactive_workers))
            div.pair { (self.compiles(&activity.compiles)) (self.rendezvous()) }
            (self.recent_misses(&activity.misses))
            div.pair { (self.biggest(&activity.biggest)) (self.most_used(&activity.most_used)) }
            (self.nodes())
        }
    }

    /// Its links are relative, so that it works under a proxy's path too.
    fn frame(&self, content: Markup) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "tpucache on " (printable(&self.name)) }
                    link rel="stylesheet" href="style.css";
                    link rel="icon" href="icon.svg";
                    @if !self.view.paused {
                        script src="refresh.js" data-seconds=(REFRESH_SECONDS) defer {}
                        noscript { meta http-equiv="refresh" content=(REFRESH_SECONDS); }
                    }
                }
                body {
                    (self.masthead())
                    main { div #alarms { (self.alarms()) } (content) }
                    (self.footer())
                }
            }
        }
    }
}
