//! Tables of bytes in a file, for what may be larger than memory. No other module uses redb.
//!
//! A store only ever holds a copy of what Kafka has. After any error, its owner throws it away and fills a new one.

mod slot;
mod table;

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use bytesize::ByteSize;
use parking_lot::Mutex;
use redb::backends::FileBackend;
use redb::{Database, Durability, ReadableDatabase, TableHandle};

pub(crate) use self::slot::Slot;
pub(crate) use self::table::{Changes, Snapshot, Table};
use crate::tenant::{DiskUse, Reservation, Tenant};

/// The cache is this large, or this part of a tenant's memory.
const CACHE_BYTES: usize = 128 << 20;
const CACHE_PART: usize = 16;

/// A crash loses the changes of about this long, which are then read from Kafka again. A sync holds up all writes.
const SYNC_INTERVAL: Duration = Duration::from_secs(30);

/// Writing stops while the disk has less than this free, as a write that fails ruins the file.
const LEAST_FREE_BYTES: u64 = 64 << 20;

pub(crate) struct Store {
    database: Database,
    file: File,
    synced_at: Mutex<Instant>,
    disk: Option<Mutex<DiskUse>>,
    _cache: Reservation,
}

impl Store {
    /// Opens the slot's file, after a check of all its pages. One that fails the check is replaced by an empty one.
    pub(crate) fn open(slot: &Slot, tenant: Option<&Arc<Tenant>>) -> anyhow::Result<Self> {
        let (file, cache) = (slot.open()?, reserve_cache(tenant)?);
        let (database, file) = match open_database(&file, &cache) {
            Ok(database) => (database, file),
            Err(error) => {
                tracing::warn!("the local copy {} is damaged, and is rebuilt: {error:#}", slot.path().display());
                slot.delete();
                let file = slot.open()?;
                (open_database(&file, &cache)?, file)
            }
        };
        Ok(Self::new(database, file, cache, tenant))
    }

    /// An empty store in `folder`, whose file has no name and so goes with the process.
    pub(crate) fn temporary(folder: &Path, tenant: Option<&Arc<Tenant>>) -> anyhow::Result<Self> {
        slot::make_folder(folder)?;
        let file = tempfile::tempfile_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
        let cache = reserve_cache(tenant)?;
        Ok(Self::new(open_database(&file, &cache)?, file, cache, tenant))
    }

    fn new(database: Database, file: File, cache: Reservation, tenant: Option<&Arc<Tenant>>) -> Self {
        let disk = tenant.map(|tenant| Mutex::new(DiskUse::new(tenant.clone())));
        Self { database, file, synced_at: Mutex::new(Instant::now()), disk, _cache: cache }
    }

    /// What the file takes on the disk.
    pub(crate) fn bytes(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.blocks() * 512)
    }

    /// Fails, and says what to do, if nothing should be written now.
    pub(crate) fn check_room(&self) -> anyhow::Result<()> {
        self.disk.as_ref().map(|disk| disk.lock().update(self.bytes())).transpose().map_err(anyhow::Error::msg)?;
        let free =
            rustix::fs::fstatvfs(&self.file).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        ensure!(free >= LEAST_FREE_BYTES, "the disk has less than {} free: make room", ByteSize(LEAST_FREE_BYTES));
        Ok(())
    }

    /// Makes all of the changes or none. Snapshots that are taken afterwards see them.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&Changes) -> anyhow::Result<T>) -> anyhow::Result<T> {
        guard(|| {
            let mut transaction = self.database.begin_write()?;
            let mut synced_at = self.synced_at.lock();
            let is_due = synced_at.elapsed() >= SYNC_INTERVAL;
            transaction.set_durability(if is_due { Durability::Immediate } else { Durability::None })?;
            let changes = Changes(transaction);
            let result = change(&changes)?;
            changes.0.commit()?;
            if is_due {
                *synced_at = Instant::now();
            }
            Ok(result)
        })
    }

    /// A table as it is now. One that was never written is empty.
    pub(crate) fn snapshot(&self, table: &str) -> anyhow::Result<Snapshot> {
        guard(|| Snapshot::of(&self.database.begin_read()?, table))
    }

    pub(crate) fn tables(&self) -> anyhow::Result<Vec<String>> {
        guard(|| Ok(self.database.begin_read()?.list_tables()?.map(|table| table.name().into()).collect()))
    }
}

fn reserve_cache(tenant: Option<&Arc<Tenant>>) -> anyhow::Result<Reservation> {
    Reservation::new(tenant, CACHE_BYTES, CACHE_PART).map_err(anyhow::Error::msg)
}

fn open_database(file: &File, cache: &Reservation) -> anyhow::Result<Database> {
    guard(|| {
        let mut builder = Database::builder();
        builder.set_cache_size(cache.bytes()).set_check_integrity_on_open(true);
        Ok(builder.create_with_backend(FileBackend::new(file.try_clone()?))?)
    })
}

/// redb trusts its pages, so a file that is damaged while it is open can make it panic.
fn guard<T>(work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("the file is damaged")))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    fn value(store: &Store) -> Option<Vec<u8>> {
        store.snapshot("table").unwrap().get(b"key").unwrap()
    }

    #[test]
    fn a_file_is_kept_unless_a_byte_of_it_has_changed() {
        let folder = tempfile::tempdir().unwrap();
        let slot = Slot::take(folder.path(), "copy").unwrap();
        let store = Store::open(&slot, None).unwrap();
        store.change(|changes| changes.table("table")?.put(b"key", Some(b"a telling value"))).unwrap();
        drop(store);
        assert_eq!(value(&Store::open(&slot, None).unwrap()).unwrap(), b"a telling value");

        let bytes = std::fs::read(slot.path()).unwrap();
        let place = bytes.windows(7).position(|window| window == b"telling").unwrap();
        slot.open().unwrap().write_all_at(b"y", place as u64).unwrap();
        assert_eq!(value(&Store::open(&slot, None).unwrap()), None);
    }

    #[test]
    fn members_that_share_a_folder_get_files_of_their_own() {
        let folder = tempfile::tempdir().unwrap();
        let take = || Slot::take(folder.path(), "copy").unwrap();
        let (first, second) = (take(), take());
        assert_ne!(first.path(), second.path());
        let path = first.path().to_owned();
        drop(first);
        assert_eq!(take().path(), path);
    }
}
