//! The rows that `spout plugin test` answers a lookup with: one JSON object, with a member for each.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use serde_json::value::RawValue;
use spouthost::invalid;
use spouthost::transform::TrialRows;

use super::input;

#[derive(Args)]
pub(super) struct AnswerArgs {
    /// What a lookup finds, as a JSON object such as {"17":{"name":"Ada"}}. With several lookups, give STAGE=FILE for each
    #[arg(long, value_name = "[STAGE=]FILE")]
    answers: Vec<String>,
}

impl AnswerArgs {
    /// The rows for each of the stages called `lookups`.
    pub(super) fn read(&self, lookups: &[String]) -> anyhow::Result<TrialRows> {
        let mut all = TrialRows::new();
        for argument in &self.answers {
            let named = argument.split_once('=').filter(|(stage, _)| lookups.iter().any(|name| name == stage.trim()));
            let (stage, path) = match (named, lookups) {
                (Some((stage, path)), _) => (stage.trim(), PathBuf::from(path.trim())),
                (None, [only]) => (only.as_str(), argument.into()),
                (None, []) => return Err(invalid!("--answers is for a `lookup` stage, and there is none")),
                (None, _) => return Err(invalid!("--answers must be STAGE=FILE, for one of: {}", lookups.join(", "))),
            };
            all.insert(stage.into(), rows(&path)?);
        }
        match lookups.iter().find(|stage| !all.contains_key(*stage)) {
            Some(stage) => {
                Err(invalid!("a test looks nothing up: give stage {stage} its rows with `--answers {stage}=FILE`"))
            }
            None => Ok(all),
        }
    }
}

fn rows(path: &Path) -> anyhow::Result<HashMap<Vec<u8>, Arc<[u8]>>> {
    let text = input::read(path)?;
    let mut rows = HashMap::new();
    // Several objects, such as one on each line, add up.
    for object in serde_json::Deserializer::from_str(&text).into_iter::<HashMap<String, &RawValue>>() {
        let object = object.map_err(|error| {
            let (file, line) = (input::label(path), error.line());
            invalid!(
                "{file}, line {line}: the answers must be a JSON object, such as {{\"17\": {{\"name\": \"Ada\"}}}}"
            )
        })?;
        rows.extend(object.into_iter().map(|(key, row)| (key.into_bytes(), compact(row).as_bytes().into())));
    }
    Ok(rows)
}

/// A row that was printed over several lines, without its layout. Its numbers keep every digit.
fn compact(row: &RawValue) -> String {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let is_kept = |character: &char| {
        is_in_string ^= *character == '"' && !is_escaped;
        is_escaped = *character == '\\' && !is_escaped;
        is_in_string || !character.is_ascii_whitespace()
    };
    row.get().chars().filter(is_kept).collect()
}
