//! What a registry asks for in `WWW-Authenticate`.

use std::sync::LazyLock;

use regex::Regex;

/// A scheme, or a parameter with its value, quoted or not.
static PART: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([A-Za-z0-9_-]+)(?:[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*)"|([^ \t,]*)))?"#).expect("a valid pattern")
});

#[derive(Debug, PartialEq)]
pub(super) enum Challenge {
    Basic,
    /// A token is to be had from `realm`.
    Bearer {
        realm: String,
        service: Option<String>,
        scope: Option<String>,
    },
}

impl Challenge {
    /// Of several challenges a bearer's is taken, as it also works with no login.
    pub(super) fn parse(header: &str) -> Option<Self> {
        let (mut scheme, mut has_basic) = (String::new(), false);
        let (mut realm, mut service, mut scope) = (None, None, None);
        for part in PART.captures_iter(header) {
            let name = part[1].to_ascii_lowercase();
            let value = part.get(2).or(part.get(3)).map(|value| value.as_str().replace('\\', ""));
            match (&*scheme, &*name, value) {
                (_, _, None) => (has_basic, scheme) = (has_basic || name == "basic", name),
                ("bearer", "realm", value) => realm = value,
                ("bearer", "service", value) => service = value,
                ("bearer", "scope", value) => scope = value,
                _ => {}
            }
        }
        realm.map(|realm| Self::Bearer { realm, service, scope }).or(has_basic.then_some(Self::Basic))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_is_read_however_it_is_written() {
        let bearer = |scope: Option<&str>| {
            let (realm, service) = ("https://example.com/token?a=b".into(), Some("one, two".into()));
            Some(Challenge::Bearer { realm, service, scope: scope.map(String::from) })
        };
        for (header, expected) in [
            (
                r#"Bearer realm="https://example.com/token?a=b",service="one, two",scope="a:b:pull,push""#,
                bearer(Some("a:b:pull,push")),
            ),
            (r#"Basic realm="x", BEARER Service = "one, two" , realm=https://example.com/token?a=b"#, bearer(None)),
            (r#"basic realm="Bearer realm=\"x\"""#, Some(Challenge::Basic)),
            ("Negotiate", None),
            ("Bearer", None),
            ("", None),
        ] {
            assert_eq!(Challenge::parse(header), expected, "{header}");
        }
    }
}
