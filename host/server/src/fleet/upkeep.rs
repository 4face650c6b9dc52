//! Keeps the fleet's topics whole and small. Every server does, as each step is harmless when it is done twice.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Fleet;
use super::record;

/// How often an idle server makes sure that it can still read the fleet's topic.
const IDLE: Duration = Duration::from_secs(5);
/// The least time between two rounds, which bounds what servers with different secrets write against each other.
const PAUSE: Duration = Duration::from_millis(500);
/// How often what is no longer needed is deleted.
const CLEANING_INTERVAL: Duration = Duration::from_secs(600);

impl Fleet {
    pub(super) fn start_upkeep(self: &Arc<Self>) -> anyhow::Result<()> {
        let (fleet, changes) = (self.clone(), self.records.watch());
        thread::Builder::new().name("spout-upkeep".into()).spawn(move || {
            let mut clean_at = Instant::now();
            loop {
                let is_time_to_clean = Instant::now() >= clean_at;
                if is_time_to_clean {
                    clean_at = Instant::now() + CLEANING_INTERVAL;
                }
                fleet.note_trouble(fleet.mend().and_then(|()| if is_time_to_clean { fleet.clean() } else { Ok(()) }));
                thread::sleep(PAUSE);
                let _ = changes.recv_timeout(IDLE);
            }
        })?;
        Ok(())
    }

    fn mend(&self) -> anyhow::Result<()> {
        self.catch_up()?;
        let overwritten = self.records.catalog().to_rewrite(None);
        self.records.write(&overwritten)?;
        let needed = self.records.catalog().needed_files().unwrap_or_default();
        for (tenant, sha256) in needed.iter().filter_map(|key| record::names_in(key)) {
            self.share_files(tenant, [sha256])?;
        }
        if self.has_new_secrets.swap(false, Ordering::Relaxed) {
            self.seal_again().inspect_err(|_| self.has_new_secrets.store(true, Ordering::Relaxed))?;
        }
        Ok(())
    }

    /// Writes all that has another secret again, with the first. This is done once for each reading of the host file,
    /// as servers would otherwise undo each other's work until all have the same first secret.
    fn seal_again(&self) -> anyhow::Result<()> {
        let secret = self.seal.first_secret();
        let needed = self.records.catalog().needed_files().unwrap_or_default();
        for key in &needed {
            let is_old = self.records.catalog().file(key).is_some_and(|file| file.secret != secret);
            if let Some((tenant, sha256)) = record::names_in(key).filter(|_| is_old)
                && let Some(file) = self.fetch_file(tenant, sha256)?
            {
                self.write_file(tenant, sha256, file)?;
            }
        }
        let old = self.records.catalog().to_rewrite(Some(secret));
        let (files, others): (Vec<_>, Vec<_>) = old.into_iter().partition(|(key, _)| key.starts_with(record::FILES));
        self.records.write(&others)?;
        for (key, _) in files.into_iter().filter(|(key, _)| !needed.contains(key)) {
            let file = self.records.catalog().file(&key);
            file.map(|file| self.delete_file(key, file)).transpose()?;
        }
        tracing::info!("all the fleet's records are sealed with the first of this server's secrets");
        Ok(())
    }

    fn clean(&self) -> anyhow::Result<()> {
        let unused = self.records.catalog().unused_files(Timestamp::now());
        unused.into_iter().try_for_each(|(key, file)| self.delete_file(key, file))?;
        let catalog = self.records.catalog();
        let expired = catalog.pipelines().flat_map(|id| catalog.expired_history(&id, Timestamp::now())).collect();
        drop(catalog);
        self.records.delete(expired)
    }

    fn note_trouble(&self, round: anyhow::Result<()>) {
        let trouble = round.err().map(|error| format!("{error:#}"));
        match (std::mem::replace(&mut *self.trouble.lock(), trouble.clone()), trouble) {
            (None, Some(trouble)) => tracing::warn!("this server may miss the fleet's changes: {trouble}"),
            (Some(_), None) => tracing::info!("this server follows the fleet again"),
            _ => {}
        }
    }
}
