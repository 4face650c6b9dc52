//! The route that swaps a plugin, and the reading of a candidate for that or for a rehearsal.

use std::collections::BTreeMap;
use std::io::{Cursor, Read, Seek};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use spouthost::config::OciReference;
use spouthost::sandbox::{Plugin, PluginSpec, builtin_wasm};
use spouthost::swap::Swap;
use spouthost::{Invalid, invalid};

use super::auth::Target;
use super::bodies::Changed;
use super::changes::{self, Terms};
use super::files;
use super::http::{ApiError, Json, Reply, Unread, Wasm, blocking};
use super::query::{DurationText, Query};
use crate::pulling;
use crate::server::Server;
use crate::spool::Spool;
use crate::storage::Storage;
use crate::supervisor::{Candidate, CandidateFile, Command, Hosted, SwapOutcome};
use crate::tenants::{self, Account, Caller};

/// A pipeline file has the same limit.
const MAX_NAME_BYTES: usize = 200;

#[derive(Clone, Deserialize, Serialize, JsonSchema)]
pub(super) struct CandidateQuery {
    /// The stage to replace, if there are several. In a pipeline with none, the new stage's name.
    stage: Option<String>,
    /// builtin:NAME or oci://HOST/NAME:TAG, with no body. Otherwise the body's file name, after which a new stage is named.
    plugin: Option<String>,
    /// A jq program to run on each value, with no body.
    jq: Option<String>,
    /// NAME=VALUE, in place of the live setting of that name.
    #[serde(default)]
    set: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SwapQuery {
    /// For this long, such as 1m, a failure of the new plugin rolls the swap back.
    probation: Option<DurationText>,
}

pub(super) async fn swap(
    State(server): State<Arc<Server>>,
    caller: Caller,
    Target(hosted): Target,
    Query(query): Query<CandidateQuery>,
    Query(SwapQuery { probation }): Query<SwapQuery>,
    Query(terms): Query<Terms>,
    body: Unread<Wasm>,
) -> Reply<Changed> {
    changes::require_uploaded(&hosted)?;
    let request = terms.real_request(&caller)?;
    let probation = probation.map(|DurationText(time)| time);
    let candidate = receive_candidate(&server, &hosted, query, probation, body).await?;
    let SwapOutcome { applied, stage, sha256 } = hosted.ask(|reply| Command::Swap(candidate, request, reply)).await?;
    Ok(Json(Changed { stage: Some(stage), sha256, ..terms.answer(&server, &hosted, applied).await? }))
}

pub(super) async fn receive_candidate(
    server: &Server,
    hosted: &Arc<Hosted>,
    query: CandidateQuery,
    probation: Option<Duration>,
    body: Unread<Wasm>,
) -> Result<Candidate, ApiError> {
    // A wrong query is refused before its upload is read.
    let reference = query.spec()?.oci();
    query.settings()?;
    if probation.is_some_and(|time| time.is_zero() || time > Swap::LONGEST_PROBATION) {
        return Err(invalid!("a probation lasts from 1ms to a week").into());
    }
    let account = hosted.account().cloned();
    let (mut upload, _permit) = files::receive(server, account.as_ref(), body).await?;
    let (storage, hosted) = (server.storage().ok().cloned(), hosted.clone());
    blocking(move || {
        let pulled = reference.map(|reference| pull(storage.as_ref(), &hosted, &reference, &mut upload)).transpose()?;
        Ok(Candidate { pulled, probation, _permit, ..query.compile(account.as_deref(), upload)? })
    })
    .await
}

/// Fills the empty `body` as an upload would have, and returns the reference with its digest. This blocks.
fn pull(
    storage: Option<&Storage>,
    hosted: &Hosted,
    reference: &OciReference,
    body: &mut Spool,
) -> anyhow::Result<OciReference> {
    let Some((storage, account)) = storage.zip(hosted.account()) else {
        return Err(invalid!(
            "`spout run` has no list of registries, so its API pulls nothing: send the plugin's file"
        ));
    };
    if body.size() > 0 {
        return Err(invalid!("a plugin from a registry takes no body"));
    }
    let (pulled, wasm) =
        hosted.span.in_scope(|| pulling::pull(storage, account, reference, &|| hosted.is_told_to_stop()))?;
    body.append_all(wasm)?;
    Ok(pulled.reference)
}

fn compile(account: Option<&Account>, wasm: impl Read + Seek + Send) -> anyhow::Result<Plugin> {
    let plugin = match account {
        Some(account) => account.compile(wasm, &[]),
        None => tenants::compile(wasm, &[]),
    };
    plugin.context("the new plugin is refused")
}

impl CandidateQuery {
    /// The candidate that it names, whose file is `upload` unless it is built in. This blocks.
    pub(super) fn compile(self, account: Option<&Account>, mut upload: Spool) -> anyhow::Result<Candidate> {
        let (spec, settings) = (self.spec()?, self.settings()?);
        let (plugin, file) = match spec.builtin() {
            Some(_) if upload.size() > 0 => return Err(invalid!("a built-in plugin or a jq program takes no body")),
            Some(name) => {
                let plugin = compile(account, Cursor::new(builtin_wasm(name)?))?;
                (plugin, CandidateFile::Builtin(spec.path.display().to_string()))
            }
            None => {
                let plugin = compile(account, upload.whole()?)?;
                (plugin, CandidateFile::Uploaded(upload))
            }
        };
        Ok(Candidate {
            file,
            pulled: None,
            plugin,
            name: spec.name,
            stage: self.stage,
            settings,
            probation: None,
            _permit: None,
        })
    }

    /// The path and the name of the plugin that is meant. No path is ever opened.
    fn spec(&self) -> anyhow::Result<PluginSpec> {
        let spec = match (&self.plugin, &self.jq) {
            (Some(_), Some(_)) => return Err(invalid!("give `plugin` or `jq`, and not both")),
            (None, Some(program)) => PluginSpec::jq(program),
            (plugin, None) => PluginSpec::named(plugin.as_deref().unwrap_or("plugin").as_ref()).map_err(Invalid)?,
        };
        let name = self.stage.as_ref().unwrap_or(&spec.name);
        if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
            return Err(invalid!("a stage's name has 1 to {MAX_NAME_BYTES} bytes, and no control character"));
        }
        Ok(spec)
    }

    fn settings(&self) -> anyhow::Result<BTreeMap<String, String>> {
        let program = self.jq.iter().map(|program| Ok(("jq.value".to_owned(), program.clone())));
        let given = self.set.iter().map(|pair| {
            let (name, value) = pair.split_once('=').ok_or_else(|| invalid!("a setting is written as NAME=VALUE"))?;
            Ok((name.trim().to_owned(), value.to_owned()))
        });
        given.chain(program).collect()
    }
}
