//! The dead letters of a pipeline file, which this process reads from Kafka.

use std::io::{self, BufWriter, Write};

use spouthost::config::Pipeline;
use spouthost::dead_letter::{self, LetterWriter, Overview, Redrive, Redriven, Scope};

use super::print;
use crate::run::run_to_end;

pub(super) fn list(pipeline: &Pipeline, json: bool) -> anyhow::Result<()> {
    if !json {
        return print::overview(&Overview::read(pipeline, &Scope::default())?);
    }
    let mut out = BufWriter::new(io::stdout());
    let mut writer = LetterWriter::new(pipeline)?;
    let passed = dead_letter::list(pipeline, |letter| Ok(writeln!(out, "{}", writer.write(letter))?))?;
    out.flush()?;
    print::others(passed.others);
    Ok(())
}

pub(super) fn redrive(pipeline: Pipeline, skip_superseded: bool) -> anyhow::Result<Redriven> {
    let (runner, redrive) =
        if skip_superseded { Redrive::skipping_superseded(pipeline) } else { Redrive::prepare(pipeline) }?;
    Ok(redrive.report(run_to_end(runner)?.counts, None))
}
