//! Whole letters, a bounded number at a time.

use std::ops::ControlFlow;

use super::Scope;
use super::list::{self, LetterWriter, Progress};
use crate::config::Pipeline;
use crate::invalid;

/// A page takes no more letters once it is this large.
const MAX_BYTES: usize = 4 << 20;

/// Some of a pipeline's dead letters.
#[non_exhaustive]
pub struct Page {
    /// Each letter as a line of JSON.
    pub letters: Vec<String>,
    /// What the next page comes after, if there are more letters.
    pub next: Option<String>,
}

impl Page {
    /// Reads up to `limit` letters. `after` is the `next` of another page, or is empty.
    pub fn read(pipeline: &Pipeline, scope: &Scope, after: &str, limit: usize) -> anyhow::Result<Self> {
        pipeline.require_samples()?;
        let mut progress = parse(after).ok_or_else(|| invalid!("`after` must be the `next` of an earlier answer"))?;
        let mut writer = LetterWriter::new(pipeline)?;
        let (mut letters, mut bytes, mut has_more) = (Vec::new(), 0, false);
        list::scan(pipeline, scope, &mut progress, false, |letter| {
            has_more = letters.len() >= limit || bytes >= MAX_BYTES;
            if has_more {
                return Ok(ControlFlow::Break(()));
            }
            let line = writer.write(letter);
            bytes += line.len();
            letters.push(line);
            Ok(ControlFlow::Continue(()))
        })?;
        let places = progress.iter().map(|(partition, offset)| format!("{partition}-{offset}"));
        Ok(Self { letters, next: has_more.then(|| Vec::from_iter(places).join("_")) })
    }
}

fn parse(text: &str) -> Option<Progress> {
    let place = |place: &str| {
        let (partition, offset) = place.split_once('-')?;
        Some((partition.parse().ok()?, offset.parse().ok()?))
    };
    text.split_terminator('_').map(place).collect()
}
