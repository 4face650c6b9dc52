//! A broker inside this process, for the demo.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};

/// librdkafka's mock of a cluster, on a loopback port. It keeps 5 MiB a partition, and has no transactions.
pub struct InProcessBroker(MockCluster<'static, DefaultProducerContext>);

impl InProcessBroker {
    /// Starts one broker with a topic of one partition that holds these keys and values.
    pub fn with_records(topic: &str, records: &[(&str, &str)]) -> anyhow::Result<Self> {
        let broker = Self(MockCluster::new(1)?);
        broker.0.create_topic(topic, 1, 1)?;
        let producer: BaseProducer = ClientConfig::new().set("bootstrap.servers", broker.address()).create()?;
        for (key, value) in records {
            producer.send(BaseRecord::to(topic).key(*key).payload(*value)).map_err(|(error, _)| error)?;
        }
        producer.flush(Duration::from_secs(10))?;
        Ok(broker)
    }

    /// The value for `bootstrap.servers`.
    pub fn address(&self) -> String {
        self.0.bootstrap_servers()
    }
}
