//! A URL with placeholders, such as `https://example.com/{route}/{key}`. No error quotes it, as it may hold a token.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use reqwest::Url;

use super::spelling;

pub(super) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct UrlTemplate {
    /// Each placeholder, with the text before it.
    placeholders: Vec<(String, &'static str)>,
    end: String,
    /// The URL for harmless values.
    pub(crate) example: Url,
}

impl UrlTemplate {
    /// Braces round a word must hold one of `names`. Others are left as they are, such as those of JSON in a query.
    pub(super) fn parse(text: &str, names: &[&'static str]) -> Result<Self, String> {
        let choices = Vec::from_iter(names.iter().map(|&name| (name, name)));
        let mut pieces = text.trim().split('{');
        let (mut placeholders, mut end) = (Vec::new(), pieces.next().unwrap_or_default().to_owned());
        for piece in pieces {
            let is_of_word = |character: char| character.is_alphanumeric() || "_-.$ ".contains(character);
            let (word, rest) = piece.split_at(piece.find(|character| !is_of_word(character)).unwrap_or(piece.len()));
            match (spelling::choose(word.trim(), &choices), rest.strip_prefix('}')) {
                (Ok(name), Some(_)) if end.ends_with('{') => {
                    return Err(format!("write {{{name}}} with single braces"));
                }
                (Ok(name), Some(rest)) => placeholders.push((std::mem::replace(&mut end, rest.into()), name)),
                (Ok(name), None) if !rest.starts_with([':', '=']) => return Err(format!("`{{{name}` is not closed")),
                (Err(why), Some(_)) if !word.is_empty() => {
                    return Err(format!("unknown placeholder: {why}; braces that are meant as text are %7B and %7D"));
                }
                _ => end += &format!("{{{piece}"),
            }
        }
        let with = |value: &'static [u8]| url(&fill(&placeholders, &end, |_| value));
        let (example, other) = (with(b"1")?, with(b"2")?);
        if example.authority() != other.authority() || example.fragment() != other.fragment() {
            return Err("a placeholder may stand only in the path or the query".into());
        }
        Ok(Self { placeholders, end, example })
    }

    pub(super) fn is_fixed(&self) -> bool {
        self.placeholders.is_empty()
    }

    pub(crate) fn uses(&self, name: &str) -> bool {
        self.placeholders.iter().any(|(_, other)| *other == name)
    }

    /// The URL for these values, unless one would not stay in its place, as `..` or nothing at all would not in a path.
    pub(crate) fn render<'a>(&self, value: impl Fn(&str) -> &'a [u8]) -> Option<Url> {
        let url = Url::parse(&fill(&self.placeholders, &self.end, value)).ok()?;
        let segments = |url: &Url| Vec::from_iter(url.path().split('/').map(str::is_empty));
        (url.origin() == self.example.origin() && segments(&url) == segments(&self.example)).then_some(url)
    }
}

fn fill<'a>(placeholders: &[(String, &str)], end: &str, value: impl Fn(&str) -> &'a [u8]) -> String {
    let mut url = String::new();
    for (before, name) in placeholders {
        url += before;
        url.extend(percent_encode(value(name), RESERVED));
    }
    url + end
}

pub(super) fn url(text: &str) -> Result<Url, String> {
    match Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => Err("the URL must start with http:// or https://".into()),
        Err(error) => Err(format!("expected a URL such as https://example.com/hook: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(text: &str) -> Result<UrlTemplate, String> {
        UrlTemplate::parse(text, &["key", "route"])
    }

    #[test]
    fn a_value_stays_in_its_path_segment_or_query_value() {
        let url = |text, key: &str| template(text).unwrap().render(|_| key.as_bytes()).map(String::from);
        assert_eq!(url("http://a/b/{key}/c", "x/../y?z#é").unwrap(), "http://a/b/x%2F..%2Fy%3Fz%23%C3%A9/c");
        assert_eq!(url("http://a/?id={key}&all=0", "..&all=1").unwrap(), "http://a/?id=..%26all%3D1&all=0");
        assert_eq!(url("http://a/{ Key }/{route}", "{route}").unwrap(), "http://a/%7Broute%7D/%7Broute%7D");
        for text in ["http://a/b/{key}", "http://a/b/{key}/c", "http://a/{key}", "http://a/b/{key}/{route}"] {
            assert_eq!(["", ".", ".."].map(|key| url(text, key)), [None, None, None], "{text}");
        }
        assert_eq!(url("http://a/b/.{key}", "."), None);
    }

    #[test]
    fn a_template_leaves_the_host_to_no_record_and_has_no_unknown_placeholder() {
        let hosts = ["http://{key}.a/", "http://a:{key}/", "http://{key}@a/", "http://a{key}", "http://a/#{key}"];
        for text in hosts.into_iter().chain(["http://a/{id}", "http://a/{key", "http://a/{key/b", "http://a/{{key}}"]) {
            assert!(template(text).is_err(), "{text}");
        }
    }

    #[test]
    fn braces_that_hold_no_word_are_text() {
        for text in [r#"http://a/?q={"key":{}}"#, "http://a/?q=up{job=x}", "http://a/?q={key:1}"] {
            assert_eq!(template(text).map(|it| (it.is_fixed(), it.example)), Ok((true, text.parse().unwrap())));
        }
    }
}
