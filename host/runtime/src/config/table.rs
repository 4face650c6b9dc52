//! A postgres sink's table, such as `shop.{route}`.

use super::template::{Part, split};

/// PostgreSQL cuts a longer name short, so two of them could mean one table.
const MAX_IDENTIFIER_BYTES: usize = 63;

/// A table's name, and perhaps its schema's, in which `{topic}`, `{stream}` and `{route}` are filled in for each tuple.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TableTemplate(Vec<Vec<Part>>);

impl TableTemplate {
    /// Reads `TABLE` or `SCHEMA.TABLE`. A name that holds a dot is written in double quotes.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut names = vec![String::new()];
        let (mut characters, mut is_quoted) = (text.trim().chars().peekable(), false);
        while let Some(character) = characters.next() {
            match character {
                '"' if !is_quoted || characters.next_if_eq(&'"').is_none() => is_quoted = !is_quoted,
                '.' if !is_quoted => names.push(String::new()),
                _ => names.last_mut().into_iter().for_each(|name| name.push(character)),
            }
        }
        if is_quoted || names.len() > 2 {
            return Err(r#"expected TABLE or SCHEMA.TABLE; put a name that holds a dot in "double quotes""#.into());
        }
        let template = Self(names.iter().map(|name| split(name)).collect::<Result<_, _>>()?);
        template.render("t", "s", "r").map(|_| template).map_err(String::from)
    }

    pub(crate) fn uses_route(&self) -> bool {
        self.0.iter().flatten().any(|part| *part == Part::Route)
    }

    /// One tuple's table, quoted for SQL. What is filled in stays inside its name, dots and quotes included.
    pub(crate) fn render(&self, topic: &str, stream: &str, route: &str) -> Result<String, &'static str> {
        let names = self.0.iter().map(|parts| {
            let name = String::from_iter(parts.iter().map(|part| part.text(topic, stream, route)));
            let is_legal = (1..=MAX_IDENTIFIER_BYTES).contains(&name.len()) && !name.contains(char::is_control);
            is_legal.then(|| quote_identifier(&name))
        });
        // The name may be made from the payload, so it is not shown.
        let names = names.collect::<Option<Vec<_>>>();
        Ok(names.ok_or("the table's name is illegal: one has 1 to 63 bytes, and no control character")?.join("."))
    }
}

pub(crate) fn quote_identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(text: &str, route: &str) -> Result<String, String> {
        Ok(TableTemplate::parse(text)?.render("shop.orders", "default", route)?)
    }

    #[test]
    fn only_the_files_own_dot_names_a_schema() {
        assert_eq!(render(" Shop.{topic} ", "").unwrap(), r#""Shop"."shop.orders""#);
        assert_eq!(render(r#""a.b"."c""d""#, "").unwrap(), r#""a.b"."c""d""#);
        assert_eq!(render("{route}", r#"x"; DROP TABLE y; --"#).unwrap(), r#""x""; DROP TABLE y; --""#);
    }

    #[test]
    fn a_name_that_the_database_would_change_is_refused() {
        for (text, route) in
            [("a.b.c", ""), ("\"a", ""), ("a.", ""), ("{rout}", "r"), ("{route}", ""), ("{route}", "a\0")]
        {
            assert!(render(text, route).is_err(), "{text}");
        }
        assert_eq!([63, 64].map(|length| render("{route}", &"r".repeat(length)).is_ok()), [true, false]);
    }
}
