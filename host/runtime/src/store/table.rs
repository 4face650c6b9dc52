//! Reading and changing one table. Keys are in the order of their bytes.

use std::ops::ControlFlow;

use redb::{ReadOnlyTable, ReadTransaction, ReadableTable, ReadableTableMetadata, TableDefinition, TableError};

use super::guard;

type Bytes = &'static [u8];

pub(crate) struct Changes(pub(super) redb::WriteTransaction);

pub(crate) struct Table<'a>(redb::Table<'a, Bytes, Bytes>);

/// A table at one moment. The file cannot use its pages again while this lives.
pub(crate) struct Snapshot(Option<ReadOnlyTable<Bytes, Bytes>>);

impl Changes {
    pub(crate) fn table(&self, name: &str) -> anyhow::Result<Table<'_>> {
        Ok(Table(self.0.open_table(definition(name))?))
    }

    pub(crate) fn delete_table(&self, name: &str) -> anyhow::Result<()> {
        self.0.delete_table(definition(name))?;
        Ok(())
    }
}

impl Table<'_> {
    /// Sets the key, or with no value deletes it. Returns the size of the value that it had.
    pub(crate) fn put(&mut self, key: &[u8], value: Option<&[u8]>) -> anyhow::Result<Option<usize>> {
        let old = match value {
            Some(value) => self.0.insert(key, value)?,
            None => self.0.remove(key)?,
        };
        Ok(old.map(|old| old.value().len()))
    }

    pub(crate) fn delete_prefix(&mut self, prefix: &[u8]) -> anyhow::Result<()> {
        Ok(self.0.retain_in(prefix.., |key, _| !key.starts_with(prefix))?)
    }

    pub(crate) fn len(&self) -> anyhow::Result<u64> {
        Ok(self.0.len()?)
    }
}

impl Snapshot {
    pub(super) fn of(transaction: &ReadTransaction, name: &str) -> anyhow::Result<Self> {
        match transaction.open_table(definition(name)) {
            Err(TableError::TableDoesNotExist(_)) => Ok(Self(None)),
            table => Ok(Self(Some(table?))),
        }
    }

    pub(crate) fn get(&self, key: &[u8]) -> anyhow::Result<Option<Vec<u8>>> {
        self.read(key, |value| value.map(Vec::from))
    }

    /// Shows `reader` the key's value where it lies.
    pub(crate) fn read<T>(&self, key: &[u8], reader: impl FnOnce(Option<&[u8]>) -> T) -> anyhow::Result<T> {
        let Some(table) = &self.0 else { return Ok(reader(None)) };
        guard(|| Ok(reader(table.get(key)?.as_ref().map(|value| value.value()))))
    }

    /// Visits the keys from `first` on, with their values.
    pub(crate) fn scan(
        &self,
        first: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> ControlFlow<()>,
    ) -> anyhow::Result<()> {
        let Some(table) = &self.0 else { return Ok(()) };
        guard(|| {
            for entry in table.range(first..)? {
                let (key, value) = entry?;
                if visit(key.value(), value.value()).is_break() {
                    break;
                }
            }
            Ok(())
        })
    }
}

fn definition(name: &str) -> TableDefinition<'_, Bytes, Bytes> {
    TableDefinition::new(name)
}
