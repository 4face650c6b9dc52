//! What the outcome of a request means for its tuple or its batch.
//!
//! A reason names the endpoint's origin and no more of its URL, as a webhook's path is often its secret.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use spouthost_core::Verdict;

use crate::config::StatusAction;
use crate::model::http;

pub(super) fn of_status(
    origin: &str,
    status: StatusCode,
    headers: &HeaderMap,
    chosen: Option<StatusAction>,
) -> Verdict {
    let reason = |hint| format!("{origin} answered {status}{hint}").into();
    let hint = match status.as_u16() {
        401 | 403 if chosen.is_none() => ": check the sink's `headers`",
        404 | 405 | 421 | 426 if chosen.is_none() => ": check the sink's `url`",
        407 if chosen.is_none() => ": check the user and password in `HTTP_PROXY` or `HTTPS_PROXY`",
        300..=399 => ", and redirects are not followed",
        _ => "",
    };
    match chosen.unwrap_or_else(|| StatusAction::usual(status.as_u16())) {
        StatusAction::Ack => Verdict::Ack,
        StatusAction::Fail => Verdict::Fail(reason(hint)),
        StatusAction::GiveUp => Verdict::Reject(reason(hint)),
        StatusAction::Unavailable => {
            let asked = http::asked_wait(headers);
            // A 429 asks for a pause even where it does not say how long.
            let retry_after = asked.or((status == StatusCode::TOO_MANY_REQUESTS).then_some(Duration::ZERO));
            // A gateway may give any of these after it has passed the request on.
            Verdict::Unavailable { reason: reason(hint), may_have_arrived: true, retry_after }
        }
    }
}

pub(super) fn of_error(origin: &str, error: reqwest::Error) -> Verdict {
    let may_have_arrived = !error.is_connect();
    let is_late = may_have_arrived && error.is_timeout();
    let reason = http::describe(origin, error).into();
    if is_late { Verdict::Fail(reason) } else { Verdict::Unavailable { reason, may_have_arrived, retry_after: None } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_status_has_its_meaning() {
        let meaning = |status| match of_status("x", StatusCode::from_u16(status).unwrap(), &HeaderMap::new(), None) {
            Verdict::Ack => "ack",
            Verdict::Fail(_) => "fail",
            Verdict::Reject(_) => "give up",
            Verdict::Unavailable { .. } => "unavailable",
            other => panic!("{other:?}"),
        };
        let cases: [(_, &[u16]); 4] = [
            ("ack", &[200, 202, 204, 299]),
            ("fail", &[408, 409, 423, 425, 500, 501, 507]),
            ("give up", &[301, 307, 400, 410, 413, 422, 600]),
            ("unavailable", &[401, 402, 403, 404, 405, 407, 421, 426, 429, 502, 503, 504, 511]),
        ];
        for (expected, statuses) in cases {
            statuses.iter().for_each(|&status| assert_eq!(meaning(status), expected, "{status}"));
        }
    }
}
