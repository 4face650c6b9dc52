//! Pulls a tenant's plugins from the registries that the host file lists for it.

use std::fs::File;
use std::io::{Read, Seek};

use anyhow::Context;
use spouthost::config::{Bundle, OciReference};
use spouthost::oci::{Cache, Pull, Pulled};

use crate::storage::Storage;
use crate::tenants::Account;

/// A tenant's own files are its only cache, so a digest gets it nothing that another tenant has pulled.
struct TenantFiles<'a> {
    storage: &'a Storage,
    tenant: &'a str,
}

/// Returns the plugin's file too. That and its manifest are then among the tenant's files, as uploads are. This blocks.
pub(crate) fn pull(
    storage: &Storage,
    account: &Account,
    reference: &OciReference,
    is_cancelled: &(dyn Fn() -> bool + Sync),
) -> anyhow::Result<(Pulled, File)> {
    let _only_one = account.pulling.lock();
    let (rules, cache) = (account.rules(), TenantFiles { storage, tenant: &account.name });
    let mut wasm = storage.store.scratch_file()?;
    let pull = Pull { cache: &cache, max_bytes: Bundle::MAX_BYTES, rules: Some(&rules.oci), is_cancelled };
    Ok((pull.run(reference, &mut wasm).with_context(|| format!("plugin \"{reference}\""))?, wasm))
}

impl Cache for TenantFiles<'_> {
    fn find(&self, sha256: &str) -> Option<File> {
        self.storage.file(self.tenant, sha256).ok()?
    }

    fn keep(&self, sha256: &str, contents: impl Read + Seek) -> anyhow::Result<()> {
        self.storage.store.put_file(self.tenant, sha256, contents)
    }
}
