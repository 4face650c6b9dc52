//! What handlers read from requests, and how they answer.

use std::convert::Infallible;
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body as _;
use serde::Serialize;
use serde::de::DeserializeOwned;
use spouthost::invalid;
use tokio::time::{Instant, timeout_at};

use crate::error::Error;
use crate::spool::Spool;

/// The most bytes in a request that carries plugins.
pub const MAX_UPLOAD_BYTES: usize = 64 << 20;
/// A body that is read straight into memory, where each connection may have one.
const MAX_JSON_BYTES: usize = 16 << 10;
/// Enough for the largest upload at 2 Mbit/s.
const BODY_TIME: Duration = Duration::from_secs(300);

pub(super) type Reply<T> = Result<Json<T>, ApiError>;

/// A body of JSON, in a request or a response.
pub(super) struct Json<T>(pub(super) T);

/// A refusal or a failure, which is sent as `{"error": "..."}`.
#[derive(Debug)]
pub(crate) struct ApiError {
    status: StatusCode,
    message: String,
}

/// The pairs of a request's query.
pub(super) struct Params(Vec<(String, String)>);

/// Runs what may block, such as any call of a `Control`, off the server's threads.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> Result<T, ApiError> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(anyhow::Error::new)??)
}

/// Refuses a body that says it is too large, before any of it is read.
pub(super) fn check_length(body: &Body, limit: usize) -> Result<(), ApiError> {
    if body.size_hint().lower() > limit as u64 { Err(too_large(limit)) } else { Ok(()) }
}

/// Reads a body of at most `limit` bytes into `spool`.
pub(super) async fn spool_body(body: Body, limit: usize, mut spool: Spool) -> Result<Spool, ApiError> {
    let mut body = Incoming::new(body, limit)?;
    while let Some(bytes) = body.next().await? {
        spool = blocking(move || spool.append(&bytes).map(|_| spool)).await?;
    }
    Ok(spool)
}

/// A body that must keep within a size and a time.
struct Incoming {
    body: Limited<Body>,
    limit: usize,
    deadline: Instant,
}

impl Incoming {
    fn new(body: Body, limit: usize) -> Result<Self, ApiError> {
        check_length(&body, limit)?;
        Ok(Self { body: Limited::new(body, limit), limit, deadline: Instant::now() + BODY_TIME })
    }

    async fn next(&mut self) -> Result<Option<Bytes>, ApiError> {
        let too_slow = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly");
        match timeout_at(self.deadline, self.body.frame()).await.map_err(too_slow)? {
            None => Ok(None),
            Some(Ok(frame)) => Ok(Some(frame.into_data().unwrap_or_default())),
            Some(Err(error)) if error.is::<LengthLimitError>() => Err(too_large(self.limit)),
            Some(Err(_)) => Err(invalid!("the body was cut short").into()),
        }
    }
}

/// It gives a place and no value, which may be a secret.
pub(super) fn json_error(error: &serde_json::Error) -> anyhow::Error {
    match error.to_string() {
        why if why.starts_with("invalid ") => {
            invalid!("the body has a value of the wrong kind at column {}", error.column())
        }
        why => invalid!("the body is not the JSON that this route takes: {why:.200}"),
    }
}

fn too_large(limit: usize) -> ApiError {
    let most = if limit < 1 << 20 { format!("{} KiB", limit >> 10) } else { format!("{} MiB", limit >> 20) };
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("this request may have {most} at most: send less"))
}

impl ApiError {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    /// The pipeline is in no state for this.
    pub(super) fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(message) => Self::new(StatusCode::BAD_REQUEST, message),
            Error::Conflict(message) => Self::conflict(message),
            Error::Unavailable(message) => Self::new(StatusCode::SERVICE_UNAVAILABLE, message),
            Error::Failed(message) => Self::new(StatusCode::INTERNAL_SERVER_ERROR, message),
        }
    }
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        Error::from(error).into()
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(serde_json::json!({ "error": self.message }))).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        let headers = [
            (header::CONTENT_TYPE, "application/json"),
            (header::CACHE_CONTROL, "no-store"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        match serde_json::to_string(&self.0) {
            Ok(text) => (headers, text + "\n").into_response(),
            Err(error) => ApiError::from(anyhow::Error::new(error)).into_response(),
        }
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Json<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let (mut body, mut json) = (Incoming::new(request.into_body(), MAX_JSON_BYTES)?, Vec::new());
        while let Some(bytes) = body.next().await? {
            json.extend_from_slice(&bytes);
        }
        Ok(Self(serde_json::from_slice(&json).map_err(|error| json_error(&error))?))
    }
}

impl Params {
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    pub(super) fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> anyhow::Result<Option<T>> {
        self.get(name).map(|text| text.parse().map_err(|why| invalid!("`{name}`: {why}"))).transpose()
    }

    /// Reads `500ms`, `30s` or `1h 30m`.
    pub(super) fn duration(&self, name: &str) -> anyhow::Result<Option<Duration>> {
        let parse = |text| spouthost::config::duration(text).map_err(|why| invalid!("`{name}`: {why}"));
        self.get(name).map(parse).transpose()
    }
}

impl<S: Sync> FromRequestParts<S> for Params {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self(form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()).into_owned().collect()))
    }
}
