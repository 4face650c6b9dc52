//! Runs a pipeline's dead letters again, beside the pipeline and on the caller's thread.
//!
//! The supervisor only compiles what is deployed. It ends the redrive when that is no longer what may run.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use spouthost::Control;
use spouthost::config::Pipeline;
use spouthost::dead_letter::{Redrive, Redriven, Scope};

use super::prepared::Prepared;
use super::{Hosted, Supervisor};
use crate::error::{Error, Result};
use crate::history::{Action, HistoryEntry};
use crate::storage::Storage;
use crate::tenants::Account;

/// Holds a pipeline's one redrive.
#[derive(Default)]
pub(crate) struct RedriveSlot {
    active: Mutex<Option<Arc<Active>>>,
    freed: Condvar,
}

/// The right to redrive a pipeline, which lasts until this is dropped.
pub(crate) struct RedrivePermit {
    hosted: Arc<Hosted>,
    account: Arc<Account>,
    storage: Storage,
    /// Where its lookups and its empty state keep their files, which have no names.
    folder: PathBuf,
    active: Arc<Active>,
}

/// Ends a redrive when it is dropped.
pub(crate) struct RedriveGuard(Arc<Active>);

struct Active {
    prepared: Prepared,
    scope: Arc<Scope>,
    steering: Mutex<Steering>,
}

#[derive(Default)]
struct Steering {
    control: Option<Control>,
    /// Why it was told to stop, if it was.
    stopped_as: Option<&'static str>,
}

impl Supervisor {
    /// What is deployed, whether or not it runs.
    pub(super) fn deployed_pipeline(&self) -> Result<Arc<Pipeline>> {
        Ok(self.dir.pipeline(&self.deployed()?.current, &self.hosted.name, &self.account.rules())?.into())
    }

    pub(super) fn permit_redrive(&mut self) -> Result<RedrivePermit> {
        self.catch_up()?;
        let slot = &self.hosted.redrive;
        if slot.active().is_some() {
            let name = &self.hosted.name;
            return Err(Error::Conflict(format!("pipeline {name} is being redriven: wait until that is done")));
        }
        let prepared = self.prepare(&self.deployed()?.current)?;
        let scope = Arc::new(Scope::new(Some(self.account.tenant.clone())));
        let active = Arc::new(Active { prepared, scope, steering: Mutex::default() });
        *slot.active.lock() = Some(active.clone());
        let (hosted, account) = (self.hosted.clone(), self.account.clone());
        Ok(RedrivePermit { hosted, account, storage: self.storage.clone(), folder: self.dir.copies.clone(), active })
    }

    /// Ends a redrive whose plugins, settings or secrets have been replaced.
    pub(super) fn review_redrive(&self) {
        let Some(active) = self.hosted.redrive.active() else { return };
        let old = &active.prepared;
        if self.deployment.as_ref().is_none_or(|deployment| deployment.current != old.release) {
            active.stop("the pipeline was changed");
        } else if !Arc::ptr_eq(&old.rules, &self.account.rules()) && !self.fits_rules(old) {
            active.stop("the tenant's rules have changed");
        }
    }
}

impl RedriveSlot {
    /// Begins to drain the redrive, if there is one.
    pub(super) fn stop(&self) {
        if let Some(active) = self.active() {
            active.stop("the pipeline or its server was stopped");
        }
    }

    /// Waits until any redrive has drained and committed.
    pub(super) fn wait_for_end(&self) {
        self.freed.wait_while(&mut self.active.lock(), |active| active.is_some());
    }

    fn active(&self) -> Option<Arc<Active>> {
        self.active.lock().clone()
    }
}

impl RedrivePermit {
    pub(crate) fn guard(&self) -> RedriveGuard {
        RedriveGuard(self.active.clone())
    }

    /// Redrives the letters that there are now, for the caller of this name. This blocks.
    pub(crate) fn run(self, caller: &str, skips_superseded: bool, has_empty_state: bool) -> anyhow::Result<Redriven> {
        let _entered = self.hosted.span.enter();
        let pipeline = Pipeline::clone(&self.active.prepared.pipeline);
        tracing::info!("redriving the dead letters, for {caller}");
        let result =
            self.redrive(if has_empty_state { pipeline.with_empty_state() } else { pipeline }, skips_superseded);
        match &result {
            Ok(Redriven { error: None, delivered, .. }) => tracing::info!("redrive done: {delivered} tuples delivered"),
            Ok(Redriven { error: Some(error), .. }) => tracing::warn!("redrive fell short: {error}"),
            Err(error) => tracing::warn!("redrive failed: {error:#}"),
        }
        if let Ok(Redriven { error, delivered, .. }) = &result {
            let outcome = error.as_ref().map(|error| format!(", and fell short: {error}")).unwrap_or_default();
            let summary = format!("redrove the dead letters, which delivered {delivered} tuples{outcome}");
            self.storage.add_to_history(&self.hosted.id(), HistoryEntry::new(caller, Action::Redrive, &summary));
        }
        result
    }

    fn redrive(&self, pipeline: Pipeline, skips_superseded: bool) -> anyhow::Result<Redriven> {
        let Active { prepared, scope, steering } = &*self.active;
        let stopped_as = || steering.lock().stopped_as;
        let (runner, redrive) = match (Redrive::within(pipeline, skips_superseded, scope.clone()), stopped_as()) {
            (_, Some(why)) => return Ok(Redriven::cancelled(why)),
            (made, None) => made?,
        };
        let turn = prepared.wait_for_turn();
        let running = prepared.with_plugins(runner, &self.account).folder(self.folder.clone()).start()?;
        drop(turn);
        self.active.steer(running.control());
        let counts = running.wait()?.counts;
        Ok(redrive.report(counts, stopped_as()))
    }
}

impl Active {
    fn stop(&self, why: &'static str) {
        let mut steering = self.steering.lock();
        steering.stopped_as.get_or_insert(why);
        self.scope.cancel();
        if let Some(control) = &steering.control {
            control.stop();
        }
    }

    fn steer(&self, control: &Control) {
        let mut steering = self.steering.lock();
        if steering.stopped_as.is_some() {
            control.stop();
        }
        steering.control = Some(control.clone());
    }
}

impl Drop for RedrivePermit {
    fn drop(&mut self) {
        let slot = &self.hosted.redrive;
        *slot.active.lock() = None;
        slot.freed.notify_all();
    }
}

impl Drop for RedriveGuard {
    fn drop(&mut self) {
        self.0.stop("its caller hung up");
    }
}
