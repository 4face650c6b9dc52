//! Creates a topic with settings of its own, and adds partitions to it. Both block.

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication, TopicResult};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode as Code};

use crate::config::Properties;
use crate::kafka::librdkafka::client::{Role, client_config, create};
use crate::kafka::librdkafka::client_log::ClientLog;
use crate::model::io_runtime;

const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct TopicMaker(Arc<AdminClient<ClientLog>>);

impl TopicMaker {
    pub(crate) fn new(properties: &Properties) -> anyhow::Result<Self> {
        let mut config = client_config(properties, Role::Producer);
        config.remove("enable.idempotence").remove("statistics.interval.ms");
        Ok(Self(create(&config, properties, ClientLog::silent(properties))?))
    }

    /// Returns false if someone else was first. The number of replicas is the cluster's default.
    pub(crate) fn create(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) -> anyhow::Result<bool> {
        let new = NewTopic { config: settings.into(), ..NewTopic::new(topic, partitions, TopicReplication::Fixed(-1)) };
        match outcome(self.0.create_topics([&new], &options()))? {
            Ok(()) => Ok(true),
            Err(Code::TopicAlreadyExists) => Ok(false),
            Err(code) => bail!("cannot create topic {topic}: {}", advise(code, "Create", topic)),
        }
    }

    /// Returns false if the topic has that many already.
    pub(crate) fn grow(&self, topic: &str, partitions: i32) -> anyhow::Result<bool> {
        match outcome(self.0.create_partitions([&NewPartitions::new(topic, partitions as usize)], &options()))? {
            Ok(()) => Ok(true),
            Err(Code::InvalidPartitions) => Ok(false),
            Err(code) => bail!("cannot give topic {topic} {partitions} partitions: {}", advise(code, "Alter", topic)),
        }
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT / 2))
}

fn outcome(request: impl Future<Output = KafkaResult<Vec<TopicResult>>>) -> anyhow::Result<Result<(), Code>> {
    Ok(match io_runtime()?.block_on(request) {
        Ok(results) => results.into_iter().try_for_each(|result| result.map(drop).map_err(|(_, code)| code)),
        Err(error) => Err(error.rdkafka_error_code().unwrap_or(Code::Fail)),
    })
}

fn advise(code: Code, operation: &str, topic: &str) -> String {
    match code {
        Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed => {
            format!("{code}; grant {operation} on Topic {topic}, or have it done for you")
        }
        _ => code.to_string(),
    }
}
