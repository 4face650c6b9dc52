//! Which names stand for credentials.

/// A name with a word that ends in one of these is a credential's, such as `clientsecret`.
const ENDINGS: [&str; 10] = [
    "secret",
    "password",
    "passwd",
    "passphrase",
    "token",
    "credential",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
];
const WORDS: [&str; 12] =
    ["auth", "authorization", "bearer", "cookie", "dsn", "hmac", "jaas", "jwt", "pass", "pepper", "pwd", "salt"];
/// After one of these, `key` is a record's or a row's.
const KINDS_OF_RECORD_KEY: [&str; 10] =
    ["dedupe", "foreign", "group", "jq", "message", "partition", "primary", "record", "routing", "sort"];
/// A name that ends in one of these says where a credential is, such as `token_field`.
const PLACES: [&str; 4] = ["column", "field", "location", "path"];

/// Headers that say what a request holds or takes. Any other may be a credential.
const PLAIN_HEADERS: [&str; 7] = [
    "accept",
    "accept-encoding",
    "accept-language",
    "content-encoding",
    "content-language",
    "content-type",
    "user-agent",
];

/// Whether a plugin's setting with this name may hold a credential, such as `api_key`, `dbPassword` or `salt`.
pub fn is_credential_name(name: &str) -> bool {
    let words = words(name);
    let words = Vec::from_iter(words.iter().map(String::as_str));
    let is_singular_in = |word: &str, list: &[&str]| list.contains(&word) || list.contains(&singular(word));
    match words[..] {
        [.., last] if is_singular_in(last, &PLACES) => false,
        ["lookup", "url"] | ["lookup", "headers", ..] | ["key" | "keys"] | [.., "key", "pem" | "hex" | "base"] => true,
        [.., kind, "key" | "keys"] if !KINDS_OF_RECORD_KEY.contains(&kind) => true,
        _ => words
            .iter()
            .any(|word| is_singular_in(word, &WORDS) || ENDINGS.iter().any(|ending| singular(word).ends_with(ending))),
    }
}

pub(super) fn is_plain_header(name: &str) -> bool {
    PLAIN_HEADERS.iter().any(|plain| name.trim().eq_ignore_ascii_case(plain))
}

fn singular(word: &str) -> &str {
    word.strip_suffix('s').unwrap_or(word)
}

/// The words of `api_key`, `api-key2` or `apiKey`, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for character in name.chars() {
        if previous.is_lowercase() && character.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if character.is_alphabetic() { character } else { ' ' });
        previous = character;
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}
