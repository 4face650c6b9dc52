//! One tenant's share of the server.

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::sync::Arc;

use parking_lot::Mutex;
use spouthost::config::TenantRules;
use spouthost::sandbox::Plugin;
use spouthost::tenant::Tenant;
use tokio::sync::Semaphore;

/// A tenant's requests under way. It can follow the logs of many pipelines, and still leaves threads for the others.
const MAX_REQUESTS: usize = 64;
/// A tenant's uploads under way, which take room on the disk. Further uploads wait.
pub(crate) const MAX_UPLOADS: usize = 2;
/// The limit on [`Plugin::description_bytes`] for all plugins of one upload. A Python plugin needs an eighth of it.
const MAX_DESCRIPTION_BYTES: u64 = 4 << 20;

/// A tenant's rules, and its permits for requests, uploads and compiles.
pub(crate) struct Account {
    pub(crate) name: String,
    /// Enforces the allowed topics and the budget while pipelines run.
    pub(crate) tenant: Arc<Tenant>,
    pub(crate) requests: Arc<Semaphore>,
    pub(crate) uploads: Arc<Semaphore>,
    /// Dead letters are listed for one request at a time, as each has Kafka clients of its own.
    pub(crate) listings: Arc<Semaphore>,
    /// Held during a pull. A watched folder takes no permit for an upload, and may have many pipelines.
    pub(crate) pulling: Mutex<()>,
    rules: Mutex<Arc<TenantRules>>,
    compiling: Mutex<()>,
}

impl Account {
    /// Its tenant may do nothing until it is [given its rules](Self::set_rules).
    pub(crate) fn new(rules: &TenantRules) -> Self {
        Self {
            name: rules.name.clone(),
            tenant: Tenant::without_rules(&rules.name),
            requests: Arc::new(Semaphore::new(MAX_REQUESTS)),
            uploads: Arc::new(Semaphore::new(MAX_UPLOADS)),
            listings: Arc::new(Semaphore::new(1)),
            rules: Mutex::new(Arc::new(rules.clone())),
            pulling: Mutex::default(),
            compiling: Mutex::default(),
        }
    }

    pub(crate) fn rules(&self) -> Arc<TenantRules> {
        self.rules.lock().clone()
    }

    pub(crate) fn set_rules(&self, rules: &TenantRules, equal_share_of_descriptors: usize) {
        self.tenant.follow_host_file(rules, equal_share_of_descriptors);
        *self.rules.lock() = Arc::new(rules.clone());
    }

    /// Compiles in a child process, of which a tenant has one at a time.
    pub(crate) fn compile(&self, wasm: impl Read + Seek + Send, others: &[Plugin]) -> anyhow::Result<Plugin> {
        let _only_one = self.compiling.lock();
        compile(wasm, others)
    }
}

/// Compiles in a child process. `others` are the plugins that came in the same upload.
pub(crate) fn compile(wasm: impl Read + Seek + Send, others: &[Plugin]) -> anyhow::Result<Plugin> {
    let used: BTreeMap<_, _> = others.iter().map(|other| (other.sha256(), other.description_bytes())).collect();
    let mut compiler = crate::compile::compiler()?;
    compiler.description = MAX_DESCRIPTION_BYTES.saturating_sub(used.values().sum());
    Plugin::compile_from(wasm, &compiler)
}
