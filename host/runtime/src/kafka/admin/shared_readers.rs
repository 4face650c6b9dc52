//! One [`OffsetReader`] for all the pipelines of a tenant that have the same properties.
//!
//! Each Kafka client has three threads that wake every second, however idle it is.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::offsets::OffsetReader;
use crate::config::Properties;

struct SharedReader {
    properties: Properties,
    reader: Weak<OffsetReader>,
}

/// The readers in use, by the name of their tenant.
static IN_USE: Mutex<BTreeMap<String, Vec<SharedReader>>> = Mutex::new(BTreeMap::new());

/// The reader that `tenant` already has for these properties, or else `own`, which its later pipelines then get.
pub(crate) fn share_reader(tenant: &str, properties: &Properties, own: &Arc<OffsetReader>) -> Arc<OffsetReader> {
    let mut in_use = IN_USE.lock();
    in_use.retain(|_, readers| {
        readers.retain(|shared| shared.reader.strong_count() > 0);
        !readers.is_empty()
    });
    let readers = in_use.entry(tenant.to_owned()).or_default();
    let mut matching = readers.iter().filter(|shared| shared.properties == *properties);
    if let Some(reader) = matching.find_map(|shared| shared.reader.upgrade()) {
        return reader;
    }
    readers.push(SharedReader { properties: properties.clone(), reader: Arc::downgrade(own) });
    own.clone()
}
