//! The text of a Java `.properties` file.

use std::path::Path;

use java_properties::{LineContent, PropertiesIter};

use super::{Properties, label};

impl Properties {
    pub(in crate::config) fn parse(text: &str, folder: &Path) -> Result<Self, String> {
        // A space after a backslash would end a continued line, and nobody can see it.
        let lines: Vec<_> = text.lines().map(str::trim).collect();
        let text = lines.join("\n") + "\n\n";
        let mut properties = Self::new();
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
            let line = line.map_err(|error| {
                format!(
                    "line {}: a backslash starts a bad escape; write `\\\\` for one",
                    error.line_number().unwrap_or(1)
                )
            })?;
            if let LineContent::KVPair(name, value) = line.content() {
                properties
                    .add_line(name, value, folder)
                    .map_err(|why| format!("line {}: {why}", line.line_number()))?;
            }
        }
        Ok(properties)
    }

    fn add_line(&mut self, name: &str, value: &str, folder: &Path) -> Result<(), String> {
        const QUOTES: &str = "in a .properties file, quotes are part of the value";
        let is_quoted = ['"', '\''].into_iter().any(|quote| value.starts_with(quote) && value.ends_with(quote));
        match self.add(name, value, folder) {
            Ok(()) if is_quoted => self.warn(format!("{}{QUOTES}", label(name))),
            Ok(()) => {}
            Err(why) if is_quoted => return Err(format!("{}{why} ({QUOTES})", label(name))),
            Err(why) => return Err(label(name) + &why),
        }
        Ok(())
    }
}
