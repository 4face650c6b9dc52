//! Compares what a plugin gave with what a file expects.

use std::path::Path;
use std::time::Duration;

use anyhow::bail;
use serde_json::Value;
use similar::TextDiff;
use spouthost::invalid;

use super::input;
use crate::output::print;

/// After this long, a diff settles for more lines than it needs.
const DIFF_TIME: Duration = Duration::from_secs(2);

/// Lines of JSON. Space, escapes and the order of members make no difference.
pub(super) struct Expected {
    label: String,
    lines: Vec<Value>,
}

impl Expected {
    pub(super) fn read(path: &Path) -> anyhow::Result<Self> {
        let label = input::label(path);
        let text = input::read(path)?;
        let mut lines = Vec::new();
        for input::Entry { line, text } in input::entries(&text) {
            match serde_json::from_str(text) {
                Ok(Value::Array(items)) => lines.extend(items),
                Ok(object @ Value::Object(_)) => lines.push(object),
                _ => return Err(invalid!("{label}, line {line}: expected a JSON object, as this command prints")),
            }
        }
        Ok(Self { label, lines })
    }

    /// Prints a diff and fails, unless `actual` is the same.
    pub(super) fn check(&self, actual: &[String]) -> anyhow::Result<()> {
        // A line that is nested too deeply to read can match nothing.
        let parse = |line: &String| serde_json::from_str(line).unwrap_or_else(|_| line.as_str().into());
        let actual: Vec<Value> = actual.iter().map(parse).collect();
        if actual == self.lines {
            return print(format_args!("The output matches {}", self.label));
        }
        let [expected, actual] = [&self.lines, &actual].map(|lines| lines.iter().map(canonical).collect::<String>());
        let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(&expected, &actual);
        print(diff.unified_diff().header(&self.label, "output").to_string().trim_end())?;
        bail!("the output differs from {}", self.label)
    }
}

fn canonical(line: &Value) -> String {
    let mut line = line.clone();
    line.sort_all_objects();
    format!("{line}\n")
}
