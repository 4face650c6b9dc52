//! Encodes a record, whose members may come in any order or be left out.

use std::borrow::Cow;
use std::ops::Range;

use super::defaults;
use super::encode::Encoder;
use super::node::{Field, Record};
use crate::error::DataError;

impl<'a> Encoder<'a> {
    /// Members that follow the schema's order are written as they come, with no lookup and no allocation.
    pub(super) fn record(&mut self, record: &Record, depth: usize) -> Result<(), DataError> {
        let mut done = 0;
        while self.json.has_member(done)? {
            let expected = record.fields.get(done);
            let field = match expected {
                Some(field) if self.json.eat(&field.label) => field,
                _ => match (expected, self.json.name()?) {
                    (Some(field), name) if field.name == name => field,
                    (_, name) => return self.unordered(record, done, name, depth),
                },
            };
            self.field(field, depth)?;
            done += 1;
        }
        record.fields[done..].iter().try_for_each(|field| self.fill(field))
    }

    /// Writes the members after the first `done` as they come, starting with `name`, and then puts them in order.
    fn unordered(&mut self, record: &Record, done: usize, name: Cow<'a, str>, depth: usize) -> Result<(), DataError> {
        let start = self.out.len();
        let mut spans: Vec<(usize, Range<usize>)> = Vec::new();
        let mut next = Some(name);
        while let Some(name) = next {
            let position = match record.positions.get(&*name) {
                Some(&position) if position >= done => position,
                Some(_) => return Err(DataError::repeated_field(&name)),
                None => return Err(DataError::unknown_field(&name, &format!("record {}", record.name))),
            };
            let from = self.out.len() - start;
            self.field(&record.fields[position], depth)?;
            spans.push((position, from..self.out.len() - start));
            next = if self.json.has_member(done + spans.len())? { Some(self.json.name()?) } else { None };
        }
        spans.sort_unstable_by_key(|(position, _)| *position);
        if let Some(pair) = spans.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(DataError::repeated_field(&record.fields[pair[0].0].name));
        }

        let written = self.out.split_off(start);
        let mut spans = spans.into_iter().peekable();
        for (position, field) in record.fields.iter().enumerate().skip(done) {
            match spans.next_if(|(given, _)| *given == position) {
                Some((_, span)) => self.out.extend_from_slice(&written[span]),
                None => self.fill(field)?,
            }
        }
        Ok(())
    }

    #[inline]
    fn field(&mut self, field: &Field, depth: usize) -> Result<(), DataError> {
        self.value(field.node, depth).map_err(|error| error.in_field(&field.name))
    }

    fn fill(&mut self, field: &Field) -> Result<(), DataError> {
        let filler = defaults::filler(self.nodes, field).map_err(|error| error.in_field(&field.name))?;
        self.allowance = self.allowance.checked_sub(filler.len().max(1)).ok_or_else(DataError::too_large)?;
        self.out.extend_from_slice(filler);
        Ok(())
    }
}
