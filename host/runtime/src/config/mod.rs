//! What a pipeline is told: its file, positions in the log and Kafka client properties.

mod bundle;
pub(crate) mod certificates;
mod coding;
mod database;
mod diff;
mod document;
mod file;
mod filter;
mod fleet;
mod host;
mod load;
mod lookup;
mod masking;
mod oci;
mod pattern;
mod pipeline;
mod plugin;
mod position;
mod properties;
mod registry;
mod rewrite;
mod schema;
mod secrets;
mod shape;
mod sink_rules;
mod sinks;
mod spelling;
mod state;
mod table;
mod template;
#[cfg(test)]
mod tests;
mod text;
mod tokens;
mod topic_rules;
mod transport;
mod url_template;
mod validate;
mod values;

#[doc(hidden)]
pub use bundle::Bundle;
pub use coding::{Decode, Encode, Encoding, EncodingSchema};
pub(crate) use database::{CertificateCheck, Database};
pub use diff::{Diff, OnlyStage, Rollout};
pub use document::Variables;
pub(crate) use filter::illegal_topic;
pub use filter::{TopicFilter, is_internal_topic};
#[doc(hidden)]
pub use fleet::{Fleet, FleetSecret};
#[doc(hidden)]
pub use host::{Host, TenantRules, Tls, listen_address};
#[doc(hidden)]
pub use load::{Flags, ReadUpload};
pub use load::{Origin, Overrides};
pub(crate) use lookup::{HttpLookup, Lookup};
#[doc(hidden)]
pub use masking::{is_credential_name, mask_credentials, unmask_credentials};
pub use oci::OciReference;
#[doc(hidden)]
pub use oci::{OciRules, pin_plugins};
pub(crate) use oci::{host_and_port, host_name, sha256_of};
pub use pipeline::{DeadLetter, OnDataLoss, Pipeline, Source, Topics};
pub use plugin::{BUILTINS, Limits, PluginSpec};
pub use position::{OnNoMatch, PartitionTable, Position};
pub use properties::Properties;
pub(crate) use properties::{ClientLibrary, Librdkafka, Scope, group_name};
pub use registry::{RegistryIdentity, RegistryLogin, SchemaRegistry};
#[doc(hidden)]
pub use secrets::{MASK, escape_secrets};
pub(crate) use secrets::{Secret, Secrets};
pub use sinks::{
    Batch, BatchFormat, BoltSink, HttpBody, HttpMethod, HttpSink, IdempotencyKey, KafkaSink, NewTopics, Partitioning,
    PostgresSink, Sink, SinkKind, StatusAction, UnknownMembers,
};
pub use state::State;
pub(crate) use state::{NEEDS_STATE, default_changelog, orphaned};
pub(crate) use table::{TableTemplate, quote_identifier};
pub use template::TopicTemplate;
pub(crate) use text::read as read_text;
#[doc(hidden)]
pub use tokens::{NamedToken, Role, Token};
pub(crate) use topic_rules::TopicRules;
pub use transport::Transport;
pub(crate) use url_template::UrlTemplate;
pub(crate) use validate::Replaced;
#[doc(hidden)]
pub use values::duration;
