//! A number for each partition, as a table or as JSON.

use std::io::{self, ErrorKind, Write};

use serde_json::{Map, Value};
use spouthost::Offsets;

pub(super) struct Report {
    /// The JSON form, which has every partition.
    answer: Offsets,
    columns: Vec<(&'static str, Offsets)>,
}

impl Report {
    pub(super) fn new(answer: Offsets) -> Self {
        Self { answer, columns: Vec::new() }
    }

    /// Adds a column to the table. A partition that it lacks shows a dash.
    pub(super) fn column(mut self, title: &'static str, numbers: Offsets) -> Self {
        self.columns.push((title, numbers));
        self
    }

    pub(super) fn print(&self, json: bool) -> anyhow::Result<()> {
        let text = if json { self.json() } else { self.table() };
        match writeln!(io::stdout(), "{text}") {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn json(&self) -> String {
        let mut topics = Value::Object(Map::new());
        for (partition, number) in &self.answer {
            topics[&*partition.topic][partition.partition.to_string()] = (*number).into();
        }
        topics.to_string()
    }

    fn table(&self) -> String {
        let titles = ["TOPIC", "PARTITION"].into_iter().chain(self.columns.iter().map(|(title, _)| *title));
        let mut rows: Vec<Vec<String>> = vec![titles.map(String::from).collect()];
        for partition in self.answer.keys() {
            let numbers =
                self.columns.iter().map(|(_, numbers)| numbers.get(partition).map_or("-".into(), i64::to_string));
            rows.push(
                [partition.topic.to_string(), partition.partition.to_string()].into_iter().chain(numbers).collect(),
            );
        }
        let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
        let line = |row: &Vec<String>| {
            let numbers = row.iter().zip(&widths).skip(1).map(|(cell, width)| format!("  {cell:>width$}"));
            format!("{:<1$}", row[0], widths[0]) + &numbers.collect::<String>()
        };
        rows.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}
