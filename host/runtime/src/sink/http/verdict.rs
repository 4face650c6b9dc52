//! What the outcome of a POST means for its tuple.
//!
//! A reason names the endpoint's origin and no more of its URL, as a webhook's path is often its secret.

use std::error::Error;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use spouthost_core::Verdict;

use crate::config::StatusAction;

/// The longest `Retry-After` that is honoured.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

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
    match chosen.unwrap_or_else(|| usual_action(status)) {
        StatusAction::Ack => Verdict::Ack,
        StatusAction::Fail => Verdict::Fail(reason(hint)),
        StatusAction::GiveUp => Verdict::Reject(reason(hint)),
        StatusAction::Unavailable => {
            let asked = headers.get(RETRY_AFTER).and_then(|text| retry_after(text.to_str().ok()?, Timestamp::now()));
            // A 429 asks for a pause even where it does not say how long.
            let retry_after = asked.or((status == StatusCode::TOO_MANY_REQUESTS).then_some(Duration::ZERO));
            // A gateway may give any of these after it has passed the request on.
            Verdict::Unavailable { reason: reason(hint), may_have_arrived: true, retry_after }
        }
    }
}

pub(super) fn of_error(origin: &str, error: reqwest::Error) -> Verdict {
    let error = error.without_url();
    let cause = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last().unwrap_or(&error);
    let (reason, may_have_arrived) = if error.is_connect() {
        (format!("cannot connect to {origin}: {cause}"), false)
    } else if error.is_timeout() {
        return Verdict::Fail(format!("{origin} did not answer in time").into());
    } else {
        (format!("the connection to {origin} broke: {cause}"), true)
    };
    Verdict::Unavailable { reason: reason.into(), may_have_arrived, retry_after: None }
}

fn usual_action(status: StatusCode) -> StatusAction {
    match status.as_u16() {
        200..=299 => StatusAction::Ack,
        // These speak of the login, the address or the endpoint's load, and not of the record.
        401..=405 | 407 | 421 | 426 | 429 | 502..=504 | 511 => StatusAction::Unavailable,
        // To a receiver that honours `Idempotency-Key`, 409 means that the first request is still running.
        408 | 409 | 423 | 425 | 500..=599 => StatusAction::Fail,
        _ => StatusAction::GiveUp,
    }
}

/// Reads a number of seconds or a date.
fn retry_after(text: &str, now: Timestamp) -> Option<Duration> {
    let wait = match text.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text.trim()).ok()?;
            date.duration_since(now).try_into().ok()?
        }
    };
    Some(wait.min(MAX_RETRY_AFTER))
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

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_bounded() {
        let now = "2015-10-21T07:27:00Z".parse().unwrap();
        let seconds = |text| retry_after(text, now).map(|wait| wait.as_secs());
        assert_eq!(seconds(" 7"), Some(7));
        assert_eq!(seconds("Wed, 21 Oct 2015 07:28:00 GMT"), Some(60));
        assert_eq!(seconds("18446744073709551615"), Some(3600));
        assert_eq!(["Wed, 21 Oct 2015 07:26:00 GMT", "-1", "soon", ""].map(seconds), [None; 4]);
    }
}
