//! Replacing a plugin while records flow, trying a candidate out first, and watching what a plugin does.
//!
//! All of it is done through a running pipeline's [`Control`](crate::Control).
//!
//! ```no_run
//! # fn example(control: &spouthost::Control) -> anyhow::Result<()> {
//! use std::time::Duration;
//!
//! use spouthost::sandbox::Plugin;
//! use spouthost::swap::Swap;
//!
//! let plugin = Plugin::read("redact-2.wasm".as_ref())?;
//! let swap = Swap::new(plugin.clone(), control.spec(None, &plugin)?);
//! if control.rehearse(swap.clone(), Duration::from_secs(30))?.failing == 0 {
//!     control.swap(swap.probation(Duration::from_secs(60)))?;
//! }
//! # Ok(())
//! # }
//! ```

mod broadcast;
mod outcome;
mod rehearsal;
mod tap;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::broadcast::{Broadcast, Sample, Subscriber};
pub(crate) use self::outcome::Outcome;
pub use self::rehearsal::{Cost, Difference, Rehearsal};
pub use self::tap::Tap;
#[doc(hidden)]
pub use self::tap::TappedRecord;
pub use crate::sandbox::StageUsage;
use crate::sandbox::{Plugin, PluginSpec};

/// A new version for one stage of a pipeline.
#[derive(Clone)]
pub struct Swap {
    pub(crate) plugin: Plugin,
    pub(crate) spec: PluginSpec,
    pub(crate) stage: Option<String>,
    pub(crate) probation: Option<Duration>,
    pub(crate) on_probation_end: OnProbationEnd,
    pub(crate) is_wanted: Arc<dyn Fn() -> bool + Send + Sync>,
}

pub(crate) type OnProbationEnd = Arc<dyn Fn(ProbationResult) + Send + Sync>;

/// How a probation ended.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProbationResult {
    /// Its time is up, and the new version stays.
    Passed,
    /// The new version failed the record that this names, and the old version is live again.
    Failed(String),
}

/// The versions of one stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Versions {
    /// The stage's name, which stays from one plugin to the next. It is `default` while the pipeline has no stage.
    pub stage: String,
    /// What the stage does.
    pub kind: Kind,
    /// The version that is live.
    pub current: Version,
    /// The one that a rollback returns to.
    pub previous: Option<Version>,
    /// When the live version's probation ends, in Unix milliseconds.
    pub probation_until_ms: Option<i64>,
    /// What the stage uses.
    pub usage: StageUsage,
}

/// What a stage does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "StageKind")]
pub enum Kind {
    /// It turns records into tuples.
    Transformer,
    /// It chooses topics.
    Provider,
}

/// One version of a stage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Version {
    /// The SHA-256 of its `.wasm` file and any jq programs, in hexadecimal. There is none for no stage.
    pub sha256: Option<String>,
    /// When it took over, in Unix milliseconds.
    pub since_ms: i64,
    /// The lowest offset that it has been given, by topic and partition.
    pub first_offsets: BTreeMap<String, BTreeMap<i32, i64>>,
}

/// What [`Runner::on_swap`](crate::Runner::on_swap) is told.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Swapped {
    /// The stage, as it is now.
    pub versions: Versions,
    /// The file, settings and limits that are now live. There are none if the pipeline is left with no stage.
    pub spec: Option<PluginSpec>,
    /// Why it changed.
    pub reason: Reason,
}

/// Why a stage has another version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Reason {
    /// It was swapped.
    Swap,
    /// It was rolled back on request.
    Rollback,
    /// It was rolled back because the version on probation failed the record that this names.
    Probation(String),
}

impl Swap {
    /// The longest time that [`probation`](Self::probation) takes.
    #[doc(hidden)]
    pub const LONGEST_PROBATION: Duration = Duration::from_secs(7 * 24 * 3600);

    /// `plugin` with the settings, files and limits of `spec`, for the pipeline's only stage of its kind.
    ///
    /// In a pipeline with no stage, a transformer becomes the stage, and has the name in `spec`.
    pub fn new(plugin: Plugin, spec: PluginSpec) -> Self {
        Self {
            plugin,
            spec,
            stage: None,
            probation: None,
            on_probation_end: Arc::new(|_| {}),
            is_wanted: Arc::new(|| true),
        }
    }

    /// Replaces the transformer or provider of this name.
    pub fn stage(self, name: impl Into<String>) -> Self {
        Self { stage: Some(name.into()), ..self }
    }

    /// For this long, rolls back if the new version would give up a record that the old one handles.
    pub fn probation(self, time: Duration) -> Self {
        Self { probation: Some(time), ..self }
    }

    /// Calls `callback`, on the pipeline's thread, when the probation is passed or failed. It must not block.
    ///
    /// A probation that another swap or the end of the run cuts short has no result.
    #[doc(hidden)]
    pub fn on_probation_end(self, callback: impl Fn(ProbationResult) + Send + Sync + 'static) -> Self {
        Self { on_probation_end: Arc::new(callback), ..self }
    }

    /// Asks `condition` once the files are read and the new version is ready, and calls the swap off if it says no.
    pub fn only_if(self, condition: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { is_wanted: Arc::new(condition), ..self }
    }
}

impl Kind {
    pub(crate) fn of(plugin: &Plugin) -> Self {
        if plugin.is_only_provider() { Self::Provider } else { Self::Transformer }
    }
}

/// As much of a SHA-256 as people need to tell versions apart.
pub(crate) fn short(sha256: &str) -> &str {
    sha256.get(..12).unwrap_or(sha256)
}
