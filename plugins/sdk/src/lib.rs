//! Write Spout plugins in safe Rust: one function or type, and one macro.
//!
//! ```
//! use spouthost_sdk::{Error, Output, Record};
//!
//! fn drop_tombstones(record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
//!     if record.value.is_some() {
//!         out.emit("default", [record.key.into(), record.value.into()]);
//!     }
//!     Ok(())
//! }
//!
//! spouthost_sdk::transformer!(fn drop_tombstones);
//! # fn main() {}
//! ```
//!
//! Build it as a `cdylib` for the target `wasm32-wasip2`. A plugin that has settings or streams of its own
//! implements [`Transformer`], and one that must remember its records uses [`state`].

#[doc(hidden)]
pub mod bindings;
#[doc(hidden)]
pub mod export;
pub mod json;
mod layout;
mod output;
mod record;
mod settings;
pub mod state;

pub use output::{Emitted, Output, Value};
pub use record::{Header, Headers, Record};
pub use settings::{FromSetting, Settings};

/// Turns each record into any number of tuples. Export one with [`transformer!`].
///
/// Its fields are only a cache: the host starts a fresh instance whenever records may come again. [`state`] lasts.
pub trait Transformer: Sized + 'static {
    /// Runs once in every instance, before any record. An error refuses the plugin, so say how to mend the settings.
    fn configure(settings: &Settings) -> Result<Self, String>;

    /// The streams that it emits on. By default, `default` with fields `key` and `value`.
    fn streams(&self) -> Vec<Stream> {
        vec![Stream::new("default", ["key", "value"])]
    }

    /// Is shown the records that [`transform`](Self::transform) is about to get, in order, unless one of them fails.
    #[doc(hidden)]
    fn look_ahead<'a>(&mut self, _records: impl Iterator<Item = Record<'a>>) {}

    /// Emits the tuples of one record. Emitting none filters it out, and an error discards those already emitted.
    fn transform(&mut self, record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error>;
}

/// A named stream of tuples that all have the same fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stream {
    name: String,
    fields: Vec<String>,
}

impl Stream {
    /// Describes a stream. A Kafka sink writes the fields `key` and `value` as a record's key and value.
    pub fn new(name: impl Into<String>, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { name: name.into(), fields: fields.into_iter().map(Into::into).collect() }
    }
}

/// Why a record has no tuples. The `?` operator turns any standard error into [`Error::Invalid`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// No attempt can succeed: the record is given up at once.
    Invalid(String),
    /// A later attempt may succeed.
    Retry(String),
    /// The record is good but this plugin cannot handle it: its partition waits, and nothing is given up.
    Hold(String),
}

impl<E: std::error::Error> From<E> for Error {
    #[cfg_attr(feature = "lines", track_caller)]
    fn from(error: E) -> Self {
        #[cfg(feature = "lines")]
        {
            let place = std::panic::Location::caller();
            // Cargo gives a relative path only to the project's own files.
            if !place.file().starts_with('/') {
                return Self::Invalid(format!("{error} ({}, line {})", place.file(), place.line()));
            }
        }
        Self::Invalid(error.to_string())
    }
}

/// What a topic provider returns: regular expressions, each matched against a topic's whole name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicPattern {
    /// The topics to read.
    pub include: String,
    /// Those of them to leave out.
    pub exclude: Option<String>,
}

/// Exports a transformer: `transformer!(MyType)` for a [`Transformer`], or `transformer!(fn my_function)` for a
/// function like [`Transformer::transform`] that emits on the default stream.
#[macro_export]
macro_rules! transformer {
    (fn $function:path) => {
        const _: () = {
            struct SpoutFunction;

            impl $crate::Transformer for SpoutFunction {
                fn configure(_: &$crate::Settings) -> ::std::result::Result<Self, ::std::string::String> {
                    Ok(Self)
                }

                fn transform(
                    &mut self,
                    record: $crate::Record<'_>,
                    out: &mut $crate::Output<'_>,
                ) -> ::std::result::Result<(), $crate::Error> {
                    $function(record, out)
                }
            }

            $crate::transformer!(SpoutFunction);
        };
    };
    ($type:ty) => {
        const _: () = {
            type SpoutExports = $crate::export::TransformerExports<$type>;
            $crate::export_world!(transformer, SpoutExports);
        };
    };
}

/// Exports a topic provider: `provider!(fn my_function)`, for a
/// `fn(&Settings, topics: &[String]) -> Result<TopicPattern, String>`.
///
/// It runs at start and at every topic refresh. `topics` holds the topics that the pipeline may read.
#[macro_export]
macro_rules! provider {
    (fn $function:path) => {
        const _: () = {
            struct SpoutExports;

            impl $crate::bindings::ProviderGuest for SpoutExports {
                fn create(
                    settings: $crate::bindings::types::Settings,
                    topics: ::std::vec::Vec<::std::string::String>,
                ) -> ::std::result::Result<$crate::bindings::TopicPattern, ::std::string::String> {
                    $crate::export::create_pattern(settings, &topics, $function)
                }
            }

            $crate::export_world!(provider, SpoutExports);
        };
    };
}

/// Exports `$type` as a world. Native linkers refuse the names of a component's exports, so there it is only checked.
#[doc(hidden)]
#[macro_export]
macro_rules! export_world {
    ($world:ident, $type:ident) => {
        #[cfg(target_family = "wasm")]
        $crate::bindings::$world::export!($type with_types_in $crate::bindings::$world);

        #[cfg(not(target_family = "wasm"))]
        const _: fn() = $crate::bindings::$world::check::<$type>;
    };
}
