//! The fleet's plugins and other files, in chunks under the keys `TENANT/SHA256/INDEX` of a topic of their own.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;

use super::Fleet;
use super::record::{self, FileRecord, Value};

/// A chunk fits in a message, with the brokers' default settings.
const CHUNK_BYTES: u64 = 512 << 10;
/// How many chunks are in memory while a file is written.
const CHUNKS_AT_ONCE: usize = 8;
/// A fetch fails if no chunk comes for this long.
const PATIENCE: Duration = Duration::from_secs(20);

impl Fleet {
    pub(crate) fn has_file(&self, tenant: &str, sha256: &str) -> bool {
        self.records.catalog().file(&record::file_key(tenant, sha256)).is_some()
    }

    /// Gives the fleet those of the tenant's files that it lacks and this server has.
    pub(crate) fn share_files<'a>(
        &self,
        tenant: &str,
        digests: impl IntoIterator<Item = &'a str>,
    ) -> anyhow::Result<()> {
        for sha256 in digests.into_iter().filter(|sha256| !self.has_file(tenant, sha256)) {
            if let Some(file) = self.store.find_file(tenant, sha256) {
                self.records.catalog().check_room(tenant, sha256)?;
                self.write_file(tenant, sha256, file)?;
            }
        }
        Ok(())
    }

    /// Brings one of the tenant's files from Kafka into the state folder, unless it is there.
    pub(crate) fn fetch_file(&self, tenant: &str, sha256: &str) -> anyhow::Result<Option<File>> {
        // Pipelines that start together often need the same plugin.
        let _only_one = self.fetching.lock();
        if let Some(file) = self.store.find_file(tenant, sha256) {
            return Ok(Some(file));
        }
        let key = record::file_key(tenant, sha256);
        let Some(record) = self.records.catalog().file(&key) else { return Ok(None) };
        let file = self.store.scratch_file()?;
        let is_whole = self.read_chunks(&chunk_prefix(tenant, sha256), record, &file);
        if !is_whole.with_context(|| format!("cannot read the fleet's topic {}", self.files.topic()))? {
            // A server that has the file then writes it again.
            self.records.delete(vec![key])?;
            bail!("topic {} has lost a part of the file {sha256:.12}", self.files.topic());
        }
        self.store.put_file(tenant, sha256, &file)?;
        Ok(self.store.find_file(tenant, sha256))
    }

    /// The record follows the chunks, so that whoever reads it finds them all.
    pub(super) fn write_file(&self, tenant: &str, sha256: &str, mut file: File) -> anyhow::Result<()> {
        let (bytes, secret) = (file.metadata()?.len(), self.seal.first_secret());
        let mut first_offset = None;
        for keys in chunk_keys(tenant, sha256, bytes).chunks(CHUNKS_AT_ONCE) {
            let mut chunks = Vec::new();
            for key in keys {
                let mut chunk = Vec::new();
                (&mut file).take(CHUNK_BYTES).read_to_end(&mut chunk)?;
                chunks.push((key.clone(), Some(self.seal.seal(self.files.topic(), key, &chunk)?)));
            }
            first_offset.get_or_insert(self.files.append(&chunks)?);
        }
        let written_ms = Timestamp::now().as_millisecond();
        let value = Value::File(FileRecord { bytes, offset: first_offset.unwrap_or_default(), secret, written_ms });
        self.records.write(&[self.next_record(record::file_key(tenant, sha256), value)])
    }

    pub(super) fn delete_file(&self, key: String, file: FileRecord) -> anyhow::Result<()> {
        let (tenant, sha256) = record::names_in(&key).context("a file's key has no hash")?;
        self.files
            .append(&Vec::from_iter(chunk_keys(tenant, sha256, file.bytes).into_iter().map(|key| (key, None))))?;
        self.records.delete(vec![key])
    }

    /// Returns whether the topic has every chunk. Compaction may have left them out of order.
    fn read_chunks(&self, prefix: &str, record: FileRecord, file: &File) -> anyhow::Result<bool> {
        let mut missing = BTreeSet::from_iter(0..record.bytes.div_ceil(CHUNK_BYTES));
        let extent = self.files.extent()?;
        let start = extent.start.at(record.offset.clamp(extent.start.offset, extent.end.offset));
        let mut reader = self.files.read_from(start)?;
        let mut deadline = Instant::now() + PATIENCE;
        while !missing.is_empty() && !reader.place().has_reached(extent.end) {
            ensure!(Instant::now() < deadline, "Kafka sent nothing for {PATIENCE:?}");
            let Some(chunks) = reader.next(Duration::from_secs(1))? else { continue };
            deadline = Instant::now() + PATIENCE;
            for (key, sealed) in chunks.iter().filter_map(|chunk| chunk.key.zip(chunk.value)) {
                let index = str::from_utf8(key).ok().and_then(|key| key.strip_prefix(prefix)?.parse().ok());
                if let Some(index) = index.filter(|index| missing.contains(index))
                    && let Ok((chunk, _)) = self.seal.open(self.files.topic(), key, sealed)
                {
                    file.write_all_at(&chunk, index * CHUNK_BYTES)
                        .context("cannot write to the server's state folder")?;
                    missing.remove(&index);
                }
            }
        }
        Ok(missing.is_empty())
    }
}

fn chunk_prefix(tenant: &str, sha256: &str) -> String {
    format!("{tenant}/{sha256}/")
}

fn chunk_keys(tenant: &str, sha256: &str, bytes: u64) -> Vec<String> {
    let prefix = chunk_prefix(tenant, sha256);
    (0..bytes.div_ceil(CHUNK_BYTES)).map(|index| format!("{prefix}{index}")).collect()
}
