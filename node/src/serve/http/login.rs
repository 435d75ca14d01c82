//! Asks for the read token, in the way that makes a browser prompt for it.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::node::Node;
use crate::secrets::Access;

const CHALLENGE: &str = r#"Basic realm="tpucache: the read token is the password""#;
const REFUSAL: &str = "This page needs the read token. Give it as the password, under any user \
                       name, or in the header `Authorization: Bearer TOKEN`.\n";

pub(super) async fn require(
    State(node): State<Arc<Node>>,
    request: Request,
    next: Next,
) -> Response {
    let token = token(request.headers()).unwrap_or_default();
    if node.secrets.authorize(token.trim(), Access::Read).is_ok() {
        return next.run(request).await;
    }
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, CHALLENGE)], REFUSAL).into_response()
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
