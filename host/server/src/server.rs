//! Who may call, and which pipelines there are.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use parking_lot::Mutex;
use spouthost::config::{Host, Token};
use spouthost::invalid;
use tokio::sync::Semaphore;

use crate::descriptors;
use crate::error::{Error, Result};
use crate::fleet::Fleet;
use crate::pipeline_id::PipelineId;
use crate::spool::Spool;
use crate::storage::Storage;
use crate::store;
use crate::supervisor::{self, Command, Hosted, Reply, StopFailure};
use crate::tenants::{Account, Caller, MAX_UPLOADS};

/// The tenants and pipelines of `spout serve`, or the one pipeline of `spout run --listen`.
pub(crate) struct Server {
    /// `spout run` stores nothing.
    storage: Option<Storage>,
    /// Permits for the uploads of `spout run`, which has no tenant to count them for.
    pub(crate) uploads: Arc<Semaphore>,
    ready: AtomicBool,
    stopping: AtomicBool,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    admin: Option<Token>,
    accounts: BTreeMap<String, Arc<Account>>,
    pipelines: BTreeMap<PipelineId, Arc<Hosted>>,
}

impl Server {
    /// A server that has no tenants until it is configured.
    pub(crate) fn for_tenants(storage: Storage) -> Self {
        Self::new(Some(storage), Contents::default())
    }

    pub(crate) fn for_one(hosted: Arc<Hosted>, admin: Option<Token>) -> Self {
        let pipelines = [(hosted.id(), hosted)].into();
        Self::new(None, Contents { admin, accounts: BTreeMap::new(), pipelines })
    }

    fn new(storage: Option<Storage>, contents: Contents) -> Self {
        Self {
            storage,
            uploads: Arc::new(Semaphore::new(MAX_UPLOADS)),
            ready: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
            contents: Mutex::new(contents),
        }
    }

    /// Whether this is `spout run --listen`.
    pub(crate) fn is_single(&self) -> bool {
        self.storage.is_none()
    }

    pub(crate) fn storage(&self) -> Result<&Storage> {
        let refusal = "`spout run` runs its own file only; `spout serve` takes deployments, and keeps their history";
        self.storage.as_ref().ok_or_else(|| Error::Conflict(refusal.into()))
    }

    pub(crate) fn fleet(&self) -> Option<&Arc<Fleet>> {
        self.storage.as_ref()?.fleet.as_ref()
    }

    /// Whether it has yet to join its fleet, and so knows no token.
    pub(crate) fn is_joining(&self) -> bool {
        self.fleet().is_some() && !self.ready.load(Ordering::Relaxed)
    }

    /// Whether the server has started, and is not stopping.
    pub(crate) fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed) && !self.is_stopping()
    }

    pub(crate) fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    /// An empty spool, for a request's body.
    pub(crate) fn spool(&self) -> Spool {
        self.storage.as_ref().map_or_else(Spool::in_temporary_folder, |storage| storage.store.spool())
    }

    /// The pipelines that `caller` sees, by tenant and name.
    pub(crate) fn pipelines(&self, caller: &Caller) -> Vec<Arc<Hosted>> {
        let contents = self.contents.lock();
        contents.pipelines.values().filter(|hosted| caller.sees(hosted.tenant.as_deref())).cloned().collect()
    }

    pub(crate) fn pipeline(&self, id: &PipelineId) -> Result<Arc<Hosted>> {
        let found = self.contents.lock().pipelines.get(id).cloned();
        found.ok_or_else(|| Error::Conflict(format!("pipeline {} is not there", id.name)))
    }

    /// The tenants that `caller` acts for.
    pub(crate) fn accounts(&self, caller: &Caller) -> Vec<Arc<Account>> {
        self.contents.lock().accounts.values().filter(|account| caller.sees(Some(&account.name))).cloned().collect()
    }

    /// The one tenant that `caller` acts for.
    pub(crate) fn account(&self, caller: &Caller) -> Result<Arc<Account>> {
        match &self.accounts(caller)[..] {
            [account] => Ok(account.clone()),
            _ => Err(invalid!("say which tenant this is for, with --tenant or ?tenant=").into()),
        }
    }

    /// Whether anybody at all could show a good token.
    pub(crate) fn takes_tokens(&self) -> bool {
        !self.is_single() || self.contents.lock().admin.is_some()
    }

    /// The owner of `token`. Every known token is compared, so that the time taken tells nothing.
    pub(crate) fn identify(&self, token: &Token) -> Option<Caller> {
        let contents = self.contents.lock();
        let mut owner = (contents.admin.as_ref() == Some(token)).then(Caller::admin);
        for account in contents.accounts.values() {
            for known in account.rules().tokens.iter().filter(|known| known.token == *token) {
                owner = Some(Caller::holder_of(known, &account.name));
            }
        }
        owner
    }

    /// Takes on the tenants and tokens of `host`. A tenant that is gone has its pipelines stopped, and its state kept.
    pub(crate) fn configure(self: &Arc<Self>, host: &Host) -> anyhow::Result<()> {
        let known = self.contents.lock().accounts.clone();
        let mut accounts = BTreeMap::new();
        let mut stored = Vec::new();
        for (name, rules) in &host.tenants {
            let account = match known.get(name) {
                Some(account) => account.clone(),
                None => {
                    let account = Arc::new(Account::new(rules));
                    let store = &self.storage.as_ref().context("`spout run` has no tenants")?.store;
                    store.clean(name);
                    stored.extend(store.names(name)?.into_iter().map(|name| (account.clone(), name)));
                    account
                }
            };
            accounts.insert(name.clone(), account);
        }
        let named = Vec::from_iter(host.tenants.values().filter_map(|rules| rules.descriptors));
        let equal_share = descriptors::equal_share(host.tenants.len() - named.len(), named.iter().sum());
        for account in accounts.values() {
            account.set_rules(&host.tenants[&account.name], equal_share);
        }

        let mut contents = self.contents.lock();
        contents.admin = host.admin_token.clone();
        contents.accounts = accounts;
        let is_kept = |hosted: &Arc<Hosted>| hosted.tenant.as_ref().is_some_and(|name| host.tenants.contains_key(name));
        let (kept, gone): (Vec<_>, Vec<_>) = contents.pipelines.values().cloned().partition(is_kept);
        for (account, name) in &stored {
            self.supervise(&mut contents, account, name)?;
        }
        drop(contents);
        for hosted in kept {
            hosted.tell(Command::ReviewRules);
        }
        stop_all(&gone, Command::Retire);
        Ok(())
    }

    /// Refuses at once what [`find_or_add`](Self::find_or_add) would refuse after an upload.
    pub(crate) fn check_room(&self, account: &Arc<Account>, name: &str) -> Result<()> {
        self.find(&self.contents.lock(), account, name).map(drop)
    }

    /// The tenant's pipeline of this name. A new one has nothing deployed yet.
    pub(crate) fn find_or_add(self: &Arc<Self>, account: &Arc<Account>, name: &str) -> Result<Arc<Hosted>> {
        let mut contents = self.contents.lock();
        match self.find(&contents, account, name)? {
            Some(hosted) => Ok(hosted),
            None => Ok(self.supervise(&mut contents, account, name)?),
        }
    }

    /// The pipeline here that follows the fleet's, which is added if the fleet has it deployed.
    ///
    /// It does not count against `max_pipelines`, which the server that took the deploy has checked.
    pub(crate) fn follower_of(self: &Arc<Self>, id: &PipelineId) -> Result<Option<Arc<Hosted>>> {
        let mut contents = self.contents.lock();
        if self.is_stopping() {
            return Err(Error::stopping());
        }
        if let Some(hosted) = contents.pipelines.get(id) {
            return Ok(Some(hosted.clone()));
        }
        if self.fleet().is_none_or(|fleet| fleet.desired(id).is_ok_and(|desired| !desired.is_deployed())) {
            return Ok(None);
        }
        let account = contents.accounts.get(&id.tenant).cloned();
        let account = account.ok_or_else(|| Error::Conflict(format!("its host file has no tenant {}", id.tenant)))?;
        Ok(Some(self.supervise(&mut contents, &account, &id.name)?))
    }

    /// The tenant's pipeline of this name, or `None` if one may be added.
    fn find(&self, contents: &Contents, account: &Arc<Account>, name: &str) -> Result<Option<Arc<Hosted>>> {
        store::check_name(name)?;
        if self.is_stopping() {
            return Err(Error::stopping());
        }
        if !contents.accounts.get(&account.name).is_some_and(|known| Arc::ptr_eq(known, account)) {
            return Err(Error::Unavailable("the tenant is gone".into()));
        }
        let found = contents.pipelines.get(&PipelineId::new(&account.name, name)).cloned();
        let most = account.rules().max_pipelines;
        let count = contents.pipelines.keys().filter(|id| id.tenant == account.name).count();
        if found.is_none() && count >= most {
            return Err(invalid!("tenant {} may have {most} pipelines at most: remove one", account.name).into());
        }
        Ok(found)
    }

    /// Takes a pipeline off the list, when its supervisor ends.
    fn forget(&self, hosted: &Hosted) {
        self.contents.lock().pipelines.retain(|_, other| !std::ptr::eq(&**other, hosted));
    }

    /// Takes no more changes, and begins to drain every pipeline. It does not block.
    pub(crate) fn begin_stopping(&self) {
        self.stopping.store(true, Ordering::Relaxed);
        for hosted in self.pipelines(&Caller::admin()) {
            hosted.stop_for_good();
        }
    }

    /// Drains and commits every pipeline. They can be seen until the process ends.
    pub(crate) fn shut_down(&self) -> anyhow::Result<()> {
        self.stopping.store(true, Ordering::Relaxed);
        self.fleet().inspect(|fleet| fleet.calls.begin_stopping());
        let failures = stop_all(&self.pipelines(&Caller::admin()), Command::ShutDown);
        self.fleet().inspect(|fleet| fleet.calls.leave());
        anyhow::ensure!(failures.is_empty(), "not every pipeline stopped cleanly: {}", failures.join("; "));
        Ok(())
    }

    fn supervise(
        self: &Arc<Self>,
        contents: &mut Contents,
        account: &Arc<Account>,
        name: &str,
    ) -> anyhow::Result<Arc<Hosted>> {
        let storage = self.storage.clone().context("`spout run` has no tenants")?;
        let server = self.clone();
        let hosted = supervisor::spawn(account.clone(), name, storage, move |hosted| server.forget(hosted))?;
        contents.pipelines.insert(hosted.id(), hosted.clone());
        Ok(hosted)
    }
}

/// Has the supervisors of these pipelines `stop` them side by side, and waits. Returns what went wrong.
fn stop_all(pipelines: &[Arc<Hosted>], stop: fn(Reply<StopFailure>) -> Command) -> Vec<String> {
    let outcomes: Vec<_> = pipelines.iter().map(|hosted| hosted.submit(stop)).collect();
    // A supervisor may be busy with a long compile, which the drain need not wait for.
    for hosted in pipelines {
        hosted.stop_for_good();
    }
    let mut failures = Vec::new();
    for (hosted, outcome) in pipelines.iter().zip(outcomes) {
        if let (Ok(Ok(Some(why))), Some(tenant)) = (outcome.blocking_recv(), &hosted.tenant) {
            failures.push(format!("tenant {tenant}'s pipeline {}, {why}", hosted.name));
        }
    }
    failures
}
