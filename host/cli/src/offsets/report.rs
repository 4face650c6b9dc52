//! A number for each partition, as a table or as JSON.

use serde_json::{Map, Value};
use spouthost::Offsets;

use crate::output::print;
use crate::table::{Column, Table, number};

pub(super) struct OffsetsReport {
    /// The JSON form, which has every partition.
    answer: Offsets,
    columns: Vec<(&'static str, Offsets)>,
}

impl OffsetsReport {
    pub(super) fn new(answer: Offsets) -> Self {
        Self { answer, columns: Vec::new() }
    }

    /// Adds a column to the table. A partition that it lacks shows a dash.
    pub(super) fn column(mut self, title: &'static str, numbers: Offsets) -> Self {
        self.columns.push((title, numbers));
        self
    }

    pub(super) fn print(&self, json: bool) -> anyhow::Result<()> {
        print(if json { self.json() } else { self.table() })
    }

    fn json(&self) -> String {
        let mut topics = Value::Object(Map::new());
        for (partition, number) in &self.answer {
            topics[&*partition.topic][partition.partition.to_string()] = (*number).into();
        }
        topics.to_string()
    }

    fn table(&self) -> String {
        let more = self.columns.iter().map(|(title, _)| Column::Right(title));
        let mut table = Table::new([Column::Left("TOPIC"), Column::Right("PARTITION")].into_iter().chain(more));
        for partition in self.answer.keys() {
            let numbers = self.columns.iter().map(|(_, numbers)| number(numbers.get(partition)));
            table.push([partition.topic.to_string(), partition.partition.to_string()].into_iter().chain(numbers));
        }
        table.render()
    }
}
