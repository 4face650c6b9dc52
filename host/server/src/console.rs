//! The web console's files. They hold no data, so anybody may fetch them.

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

/// Nothing comes from elsewhere or inline, no string can be made markup, and no other site can frame the buttons.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("console/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "abilities.js",
    "address.js",
    "api.js",
    "app.js",
    "blockers.js",
    "candidate.js",
    "changes.js",
    "charts.js",
    "condition.js",
    "controls.js",
    "dom.js",
    "editor.js",
    "figures.js",
    "format.js",
    "freshness.js",
    "header.js",
    "history.js",
    "icon.svg",
    "json.js",
    "letters.js",
    "list.js",
    "log.js",
    "news.js",
    "partitions.js",
    "pipeline.js",
    "plugins.js",
    "redrive.js",
    "rehearsal.js",
    "rollback.js",
    "series.js",
    "servers.js",
    "storage.js",
    "style.css",
    "tap.js",
    "values.js"
];

pub(crate) async fn page() -> Response {
    answer("text/html; charset=utf-8", include_str!("console/index.html"))
}

pub(crate) async fn file(Path(name): Path<String>) -> Response {
    let kind = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let found = FILES.iter().find(|(known, _)| *known == name);
    found.map_or_else(|| StatusCode::NOT_FOUND.into_response(), |(_, text)| answer(kind, text))
}

fn answer(kind: &'static str, text: &'static str) -> Response {
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, text).into_response()
}
