//! Who may call, and which pipelines there are.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Context;
use axum::http::StatusCode;
use spouthost::config::{Host, Token};
use spouthost::invalid;

use super::account::Account;
use super::auth::Caller;
use super::hosted::Hosted;
use super::http::ApiError;
use super::lock;
use super::store::{self, Store};
use super::supervisor::{self, Supervisor};

pub(crate) struct Server {
    /// There is none under `spout run`.
    store: Option<Store>,
    ready: AtomicBool,
    registry: Mutex<Registry>,
}

#[derive(Default)]
struct Registry {
    admin: Option<Token>,
    accounts: BTreeMap<String, Arc<Account>>,
    pipelines: BTreeMap<(Option<String>, String), Arc<Hosted>>,
}

impl Server {
    /// It has no tenants until it is configured.
    pub(super) fn for_tenants(store: Store) -> Self {
        Self { store: Some(store), ready: AtomicBool::new(false), registry: Mutex::default() }
    }

    pub(super) fn for_one(hosted: Arc<Hosted>, admin: Option<Token>) -> Self {
        let pipelines = [((None, hosted.name.clone()), hosted)].into();
        let registry = Mutex::new(Registry { admin, accounts: BTreeMap::new(), pipelines });
        Self { store: None, ready: AtomicBool::new(false), registry }
    }

    /// Whether this is `spout run --listen`.
    pub(crate) fn is_single(&self) -> bool {
        self.store.is_none()
    }

    /// Whether it has started, and is not stopping.
    pub(crate) fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed)
    }

    pub(super) fn set_ready(&self, ready: bool) {
        self.ready.store(ready, Ordering::Relaxed);
    }

    /// The pipelines that `caller` sees, by tenant and name.
    pub(crate) fn pipelines(&self, caller: &Caller) -> Vec<Arc<Hosted>> {
        lock(&self.registry).pipelines.values().filter(|hosted| caller.sees(hosted)).cloned().collect()
    }

    /// The tenants that `caller` acts for.
    pub(crate) fn accounts(&self, caller: &Caller) -> Vec<Arc<Account>> {
        lock(&self.registry).accounts.values().filter(|account| caller.acts_for(&account.name)).cloned().collect()
    }

    /// Whether anybody at all could show a good token.
    pub(super) fn takes_tokens(&self) -> bool {
        !self.is_single() || lock(&self.registry).admin.is_some()
    }

    /// Whose token this is. It is compared with every one, so that the time tells nothing.
    pub(super) fn identify(&self, token: &Token) -> Option<Caller> {
        let registry = lock(&self.registry);
        let admin = (registry.admin.as_ref() == Some(token)).then(Caller::admin);
        let owners = registry.accounts.values().filter(|account| account.rules().token.as_ref() == Some(token));
        owners.fold(admin, |_, account| Some(Caller::tenant(&account.name)))
    }

    /// Takes on the tenants and tokens of `host`. A tenant that is gone has its pipelines stopped, and its state kept.
    pub(super) fn configure(self: &Arc<Self>, host: &Host) -> anyhow::Result<()> {
        let known = lock(&self.registry).accounts.clone();
        let (mut accounts, mut stored) = (BTreeMap::new(), Vec::new());
        for (name, rules) in &host.tenants {
            let account = match known.get(name) {
                Some(account) => account.clone(),
                None => {
                    let account = Arc::new(Account::new(rules)?);
                    stored.extend(self.store()?.names(name)?.into_iter().map(|name| (account.clone(), name)));
                    account
                }
            };
            accounts.insert(name.clone(), account);
        }
        accounts.values().try_for_each(|account| account.set_rules(&host.tenants[&account.name]))?;

        let mut registry = lock(&self.registry);
        (registry.admin, registry.accounts) = (host.admin_token.clone(), accounts);
        let is_kept = |hosted: &Arc<Hosted>| hosted.tenant.as_ref().is_some_and(|name| host.tenants.contains_key(name));
        let (kept, gone): (Vec<_>, Vec<_>) = registry.pipelines.values().cloned().partition(is_kept);
        stored.iter().try_for_each(|(account, name)| self.supervise(&mut registry, account, name).map(drop))?;
        drop(registry);
        kept.iter().for_each(|hosted| hosted.tell(Supervisor::review_rules));
        retire(&gone);
        Ok(())
    }

    /// The tenant's pipeline of this name. A new one has nothing deployed yet.
    pub(super) fn find_or_add(self: &Arc<Self>, account: &Arc<Account>, name: &str) -> Result<Arc<Hosted>, ApiError> {
        store::check_name(name)?;
        let mut registry = lock(&self.registry);
        if !self.is_ready() || !registry.accounts.get(&account.name).is_some_and(|known| Arc::ptr_eq(known, account)) {
            return Err(ApiError::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the server is stopping, or the tenant is gone",
            ));
        }
        let tenant = Some(account.name.clone());
        if let Some(hosted) = registry.pipelines.get(&(tenant.clone(), name.into())) {
            return Ok(hosted.clone());
        }
        let (most, own) = (account.rules().max_pipelines, registry.pipelines.keys().filter(|key| key.0 == tenant));
        if own.count() >= most {
            return Err(invalid!("tenant {} may have {most} pipelines at most: remove one", account.name).into());
        }
        Ok(self.supervise(&mut registry, account, name)?)
    }

    /// For a supervisor that is ending.
    pub(super) fn forget(&self, hosted: &Hosted) {
        lock(&self.registry).pipelines.retain(|_, other| !std::ptr::eq(&**other, hosted));
    }

    /// Drains and commits every pipeline.
    pub(super) fn shut_down(&self) {
        self.set_ready(false);
        retire(&self.pipelines(&Caller::admin()));
    }

    fn supervise(
        self: &Arc<Self>,
        registry: &mut Registry,
        account: &Arc<Account>,
        name: &str,
    ) -> anyhow::Result<Arc<Hosted>> {
        let shelf = self.store()?.shelf(&account.name, name);
        let hosted = supervisor::spawn(self.clone(), account.clone(), name, shelf)?;
        registry.pipelines.insert((hosted.tenant.clone(), name.into()), hosted.clone());
        Ok(hosted)
    }

    fn store(&self) -> anyhow::Result<&Store> {
        self.store.as_ref().context("`spout run` has no tenants")
    }
}

/// Stops these pipelines side by side, and waits for them.
fn retire(pipelines: &[Arc<Hosted>]) {
    let retire = |supervisor: &mut Supervisor| {
        supervisor.retire();
        Ok(())
    };
    let retiring: Vec<_> = pipelines.iter().map(|hosted| hosted.submit(retire)).collect();
    // A supervisor may be busy with a long compile, which the drain need not wait for.
    pipelines.iter().filter_map(|hosted| hosted.view().control).for_each(|control| control.stop());
    retiring.into_iter().for_each(|outcome| drop(outcome.blocking_recv()));
}
