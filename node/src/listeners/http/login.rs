//! Who may see the status page. The read token is asked for in the way that makes a browser prompt.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use tpucache_core::access::{Access, Grant};
use tpucache_core::{Error, Result};
use url::form_urlencoded;

use crate::calls::Origin;
use crate::listeners::served::Served;
use crate::listeners::strangers::Refusal;

const CHALLENGE: &str = r#"Basic realm="tpucache: the read token is the password""#;
const OTHER_HOST: &str =
    "Without tokens, this page is shown only under `localhost` or an IP address.\n";
const REFUSAL: &str = "This page needs the read token. Give it as the password, under any user \
                       name, or in the header `Authorization: Bearer TOKEN`.\n";

pub(super) async fn require(
    State(node): State<Arc<Served>>,
    mut request: Request,
    next: Next,
) -> Response {
    if let Some(Some(refusal)) = request.extensions().get::<Refusal>() {
        return (StatusCode::FORBIDDEN, format!("{refusal}\n")).into_response();
    } else if node.is_private && !is_for_this_host(request.headers()) {
        return (StatusCode::FORBIDDEN, OTHER_HOST).into_response();
    }
    match grant(&node, request.headers(), request.uri().query().unwrap_or_default()) {
        Ok(grant) => {
            request.extensions_mut().insert(grant);
            next.run(request).await
        }
        Err(Error::PermissionDenied(_)) => {
            let challenge = [(header::WWW_AUTHENTICATE, CHALLENGE)];
            (StatusCode::UNAUTHORIZED, challenge, REFUSAL).into_response()
        }
        Err(error) => (StatusCode::BAD_REQUEST, format!("{error}\n")).into_response(),
    }
}

/// An admin picks a team by `team=NAME` in the query.
pub(super) fn grant(node: &Served, headers: &HeaderMap, query: &str) -> Result<Grant> {
    let team = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "team");
    let (token, team) = (token(headers).unwrap_or_default(), team.map(|(_, team)| team));
    Ok(node.authorize((token.trim(), team.as_deref()), Origin::Unknown, Access::Read)?.grant)
}

/// A web site can point its own name at loopback, and so have the owner's browser read the page.
fn is_for_this_host(headers: &HeaderMap) -> bool {
    let host = headers.get(header::HOST).and_then(|it| it.to_str().ok()?.parse::<Authority>().ok());
    host.is_none_or(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name == "localhost" || name == crate::config::host_name() || name.parse::<IpAddr>().is_ok()
    })
}

fn token(headers: &HeaderMap) -> Option<String> {
    let (scheme, given) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(given.into()),
        "basic" => {
            let pair = String::from_utf8(BASE64_STANDARD.decode(given.trim()).ok()?).ok()?;
            let (user, password) = pair.split_once(':')?;
            // A prompt has two fields, and the token may have been pasted into either.
            Some(if password.is_empty() { user } else { password }.into())
        }
        _ => None,
    }
}
