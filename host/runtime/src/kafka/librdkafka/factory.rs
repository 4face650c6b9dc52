//! Where a pipeline's consumers come from.

use super::consumer::Consumer;
use crate::config::Properties;

/// Makes a pipeline's consumer, and a new one whenever that fails for good.
///
/// The consumer's properties also say where the cluster is, and which group, if any, is joined. Write your own
/// factory to fetch fresh credentials each time, for example.
pub trait ConsumerFactory: Send + 'static {
    /// Makes a consumer.
    fn create(&self) -> anyhow::Result<Consumer>;
}

/// Makes consumers from fixed properties, with auto commit always off.
#[derive(Clone, Debug)]
pub struct DefaultConsumerFactory(Properties);

impl DefaultConsumerFactory {
    /// With a `group.id` among `properties`, partitions are shared and offsets are committed.
    pub fn new(properties: Properties) -> Self {
        Self(properties)
    }
}

impl ConsumerFactory for DefaultConsumerFactory {
    fn create(&self) -> anyhow::Result<Consumer> {
        Consumer::new(&self.0)
    }
}
