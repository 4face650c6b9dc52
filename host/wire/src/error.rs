//! Why a broker gave no answer, and the words for those that it gives.

use kafka_protocol::ResponseError;

/// The most characters of a broker's own words that are passed on.
const MAX_QUOTED: usize = 300;

/// Why a request got no answer. The text names the broker, and holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The broker is too old for this crate.
    #[error("{0}")]
    Unsupported(String),
    /// The connection was closed from the other end.
    #[error("{0}")]
    Closed(String),
    /// Anything else.
    #[error("{0}")]
    Failed(String),
}

/// A broker's error as words, such as "Topic authorization failed".
pub(crate) fn describe(error: ResponseError) -> String {
    let mut words = String::new();
    for letter in error.to_string().chars() {
        if letter.is_ascii_uppercase() && !words.is_empty() {
            words.push(' ');
            words.push(letter.to_ascii_lowercase());
        } else {
            words.push(letter);
        }
    }
    words
}

/// A broker's own words, on one short line.
pub(crate) fn quote(text: &str) -> String {
    text.chars().take(MAX_QUOTED).map(|it| if it == ' ' || it.is_ascii_graphic() { it } else { '?' }).collect()
}
