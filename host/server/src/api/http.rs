//! What handlers read from requests, and how they answer.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body as _;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use spouthost::invalid;
use tokio::time::{Instant, timeout_at};

use super::bodies::Failure;
use super::openapi::{HandlerArgument, Operation, Output};
use crate::error::Error;
use crate::spool::Spool;

/// The most bytes in a request that carries plugins.
pub const MAX_UPLOAD_BYTES: usize = 64 << 20;
/// The most bytes in a body that is read straight into memory. Each connection may have one such body.
const MAX_JSON_BYTES: usize = 16 << 10;
/// A body may take this long, which is enough for the largest upload at 2 Mbit/s.
const BODY_TIME: Duration = Duration::from_secs(300);

pub(super) type Reply<T> = Result<Json<T>, ApiError>;

/// A body of JSON, in a request or a response.
pub(super) struct Json<T>(pub(super) T);

/// A refusal or a failure, which is sent as a [`Failure`].
#[derive(Debug)]
pub(crate) struct ApiError {
    pub(super) status: StatusCode,
    pub(super) message: String,
}

/// A body that the handler reads when it has room for it. It holds the JSON of a `T`, a [`Wasm`] file or [`FileBytes`].
pub(super) struct Unread<T>(Body, PhantomData<T>);

/// A plugin's file, or nothing if the plugin is built in.
pub(super) struct Wasm;

/// Any file that a pipeline names.
pub(super) struct FileBytes;

/// Runs what may block, such as any call of a `Control`, off the server's threads.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> Result<T, ApiError> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(anyhow::Error::new)??)
}

impl<T> Unread<T> {
    /// Refuses a body that says it is too large.
    pub(super) fn check_length(&self, limit: usize) -> Result<(), ApiError> {
        check_length(&self.0, limit)
    }

    /// Reads at most `limit` bytes into `spool`.
    pub(super) async fn spool(self, limit: usize, mut spool: Spool) -> Result<Spool, ApiError> {
        let mut body = Incoming::new(self.0, limit)?;
        while let Some(bytes) = body.next().await? {
            spool = blocking(move || spool.append(&bytes).map(|_| spool)).await?;
        }
        Ok(spool)
    }
}

fn check_length(body: &Body, limit: usize) -> Result<(), ApiError> {
    if body.size_hint().lower() > limit as u64 { Err(too_large(limit)) } else { Ok(()) }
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

/// Says where the JSON is wrong, and never quotes a value, which may be a secret.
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

    pub(super) fn no_pipeline(name: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("there is no pipeline {name:?}"))
    }

    pub(super) fn several_pipelines(name: &str) -> Self {
        invalid!("several tenants have a pipeline {name:?}: say which, with --tenant or ?tenant=").into()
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
        let mut response = (self.status, Json(Failure { error: self.message })).into_response();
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
        let mut body = Incoming::new(request.into_body(), MAX_JSON_BYTES)?;
        let mut json = Vec::new();
        while let Some(bytes) = body.next().await? {
            json.extend_from_slice(&bytes);
        }
        Ok(Self(serde_json::from_slice(&json).map_err(|error| json_error(&error))?))
    }
}

impl<T, S: Sync> FromRequest<S> for Unread<T> {
    type Rejection = Infallible;

    async fn from_request(request: Request, _: &S) -> Result<Self, Infallible> {
        Ok(Self(request.into_body(), PhantomData))
    }
}

impl<T: JsonSchema> HandlerArgument for Json<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.takes_json::<T>();
    }
}

impl<T: JsonSchema> HandlerArgument for Unread<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.takes_json::<T>();
    }
}

impl HandlerArgument for Unread<Wasm> {
    fn describe(operation: &mut Operation<'_>) {
        operation.may_take_bytes("application/wasm");
    }
}

impl HandlerArgument for Unread<FileBytes> {
    fn describe(operation: &mut Operation<'_>) {
        operation.may_take_bytes("application/octet-stream");
    }
}

impl<T: JsonSchema> Output for Json<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.answers_json::<T>();
    }
}

impl Output for &str {
    fn describe(operation: &mut Operation<'_>) {
        operation.answers_text(200, "Done");
    }
}

impl<T: Output> Output for Result<T, ApiError> {
    fn describe(operation: &mut Operation<'_>) {
        T::describe(operation);
        operation.may_fail();
    }
}
