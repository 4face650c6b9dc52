//! Topics: making, changing, filling and reading them.

use std::fmt;
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use crate::kafka::REQUEST;
use crate::wait::block_on;
use crate::{Kafka, PATIENCE, Record, unique, wait_for, wait_until};

/// A topic, which is deleted on drop. It displays as its name.
pub struct Topic {
    kafka: Kafka,
    name: String,
}

impl Topic {
    pub(crate) fn new(kafka: Kafka, name: String) -> Topic {
        Topic { kafka, name }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its cluster.
    pub fn kafka(&self) -> &Kafka {
        &self.kafka
    }

    /// Creates it, and returns when every partition answers.
    pub fn create(&self, partitions: i32) {
        self.create_with(partitions, &[]);
    }

    /// Creates it with topic configs.
    pub fn create_with(&self, partitions: i32, configs: &[(&str, &str)]) {
        let mut topic = NewTopic::new(&self.name, partitions, TopicReplication::Fixed(-1));
        topic.config = configs.to_vec();
        self.administer(RDKafkaErrorCode::TopicAlreadyExists, async |options| {
            self.kafka.admin().create_topics([&topic], options).await
        });
        self.wait_for_partitions(partitions);
    }

    /// Adds partitions until there are `partitions`.
    pub fn grow_to(&self, partitions: i32) {
        let more = NewPartitions::new(&self.name, partitions as usize);
        self.administer(RDKafkaErrorCode::InvalidPartitions, async |options| {
            self.kafka.admin().create_partitions([&more], options).await
        });
        self.wait_for_partitions(partitions);
    }

    /// Replaces all its topic configs. Brokers apply them a moment later.
    pub fn configure(&self, configs: &[(&str, &str)]) {
        let mut change = AlterConfig::new(ResourceSpecifier::Topic(&self.name));
        change.entries.extend(configs.iter().copied());
        let options = AdminOptions::new().request_timeout(Some(REQUEST));
        wait_until("the topic's configs to change", || {
            matches!(block_on(self.kafka.admin().alter_configs([&change], &options)).as_deref(), Ok([Ok(_)]))
        });
    }

    /// The value of one of its topic configs.
    pub fn config(&self, name: &str) -> String {
        let (topic, options) =
            (ResourceSpecifier::Topic(&self.name), AdminOptions::new().request_timeout(Some(REQUEST)));
        wait_for("the topic's configs", || {
            block_on(self.kafka.admin().describe_configs([&topic], &options))
                .ok()?
                .pop()?
                .ok()?
                .get(name)?
                .value
                .clone()
        })
    }

    /// Deletes it, and returns when it is gone.
    pub fn delete(&self) {
        self.administer(RDKafkaErrorCode::UnknownTopicOrPartition, async |options| {
            self.kafka.admin().delete_topics(&[&self.name], options).await
        });
        wait_until("the topic to go", || !self.exists());
    }

    /// Deletes it, and with it every group's commits for it, and creates an empty topic of the same name.
    pub fn recreate(&self, partitions: i32) {
        self.delete();
        self.create(partitions);
    }

    /// Drops the records below `offset`, as retention would.
    pub fn delete_records_before(&self, partition: i32, offset: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.name, partition, Offset::Offset(offset)).expect("an offset");
        block_on(self.kafka.admin().delete_records(&list, &AdminOptions::new())).expect("deleted records");
        wait_until("the log's start to move", || self.starts()[partition as usize] == offset);
    }

    /// Whether the cluster has it.
    pub fn exists(&self) -> bool {
        self.partitions() > 0
    }

    /// How many partitions it has.
    pub fn partitions(&self) -> i32 {
        wait_for("metadata", || self.count_partitions(&self.kafka.observer()))
    }

    /// Each partition's first offset.
    pub fn starts(&self) -> Vec<i64> {
        wait_for("the topic's start offsets", || self.offsets(Offset::Beginning))
    }

    /// Each partition's end offset, open transactions included.
    pub fn ends(&self) -> Vec<i64> {
        wait_for("the topic's end offsets", || self.offsets(Offset::End))
    }

    /// Each partition's end for a `read_committed` reader: the start of its first open transaction, if it has one.
    pub fn stable_ends(&self) -> Vec<i64> {
        let client = self.kafka.client_config().create().expect("a consumer");
        wait_for("the topic's stable offsets", || self.ask(&client, self.count_partitions(&client)?, Offset::End))
    }

    /// Waits until it has no open transaction. The markers that end one are written after its commit has returned.
    #[track_caller]
    pub fn wait_for_transactions(&self) -> &Topic {
        wait_until("open transactions to end", || self.stable_ends() == self.ends());
        self
    }

    /// Like [`Topic::ends`] for the present partitions, but cheap enough to call all the time.
    pub fn watch_ends(&self) -> impl Fn() -> Vec<i64> {
        let (client, partitions) = (self.kafka.observer(), self.partitions());
        move || wait_for("the topic's end offsets", || self.ask(&client, partitions, Offset::End))
    }

    /// Writes records, such as `["a", "b"]` or `[Record::new("a").key("k").partition(1)]`.
    #[track_caller]
    pub fn produce(&self, records: impl IntoIterator<Item = impl Into<Record>>) {
        self.kafka.producer(&[]).send(self, records);
    }

    /// Writes the numbers below `count`, as [`Topic::fill_with`] does.
    #[track_caller]
    pub fn fill(&self, count: u64) {
        self.fill_with(0..count);
    }

    /// Writes each number N as text, with the key `kN`, to partition N modulo the number of partitions.
    #[track_caller]
    pub fn fill_with(&self, numbers: impl IntoIterator<Item = u64>) {
        let partitions = self.partitions() as u64;
        let record = |n: u64| Record::new(n.to_string()).key(format!("k{n}")).partition((n % partitions) as i32);
        self.produce(numbers.into_iter().map(record));
    }

    /// All that a `read_committed` consumer can see now, by partition and then offset.
    pub fn read(&self) -> Vec<Record> {
        let mut records: Vec<Record> = self.reader(&[]).collect();
        records.sort_by_key(|record| record.partition);
        records
    }

    /// The values of [`Topic::read`], which must be text.
    pub fn values(&self) -> Vec<String> {
        self.read().iter().map(|record| record.text().to_owned()).collect()
    }

    /// Waits until at least `count` records can be read, and returns all that can.
    #[track_caller]
    pub fn wait_for_records(&self, count: usize) -> Vec<Record> {
        wait_for(&format!("{count} records in {self}"), || Some(self.read()).filter(|records| records.len() >= count))
    }

    /// Reads from start to end, one record at a time, with extra consumer properties.
    pub fn reader(&self, properties: &[(&str, &str)]) -> Reader {
        let mut config = self.kafka.client_config();
        config
            .set("group.id", unique("reader"))
            .set("enable.auto.commit", "false")
            .set("enable.partition.eof", "true")
            .set("fetch.wait.max.ms", "10")
            .set("fetch.queue.backoff.ms", "10");
        for (name, value) in properties {
            config.set(*name, *value);
        }
        let consumer: BaseConsumer = config.create().expect("a consumer");
        let partitions = self.partitions();
        consumer.assign(&self.list(partitions, Offset::Beginning)).expect("an assignment");
        Reader { consumer, unfinished: (0..partitions).collect() }
    }

    pub(crate) fn list(&self, partitions: i32, offset: Offset) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for partition in 0..partitions {
            list.add_partition(&self.name, partition).set_offset(offset).expect("an offset");
        }
        list
    }

    fn count_partitions(&self, client: &BaseConsumer) -> Option<i32> {
        let metadata = client.fetch_metadata(Some(&self.name), REQUEST).ok()?;
        let topic = metadata.topics().first()?;
        Some(if topic.error().is_some() { 0 } else { topic.partitions().len() as i32 })
    }

    fn offsets(&self, which: Offset) -> Option<Vec<i64>> {
        let client = self.kafka.observer();
        self.ask(&client, self.count_partitions(&client)?, which)
    }

    fn ask(&self, client: &BaseConsumer, partitions: i32, which: Offset) -> Option<Vec<i64>> {
        let list = client.offsets_for_times(self.list(partitions, which), REQUEST).ok()?;
        let elements = list.elements();
        elements.iter().map(|each| each.error().ok().and(each.offset().to_raw()).filter(|raw| *raw >= 0)).collect()
    }

    fn wait_for_partitions(&self, partitions: i32) {
        wait_until("every partition to answer", || self.ends().len() == partitions as usize);
    }

    /// Tries until the request succeeds. The error `done` means that an earlier try got through, and counts as success.
    fn administer(
        &self,
        done: RDKafkaErrorCode,
        request: impl AsyncFn(&AdminOptions) -> Result<Vec<rdkafka::admin::TopicResult>, KafkaError>,
    ) {
        let options = AdminOptions::new().request_timeout(Some(REQUEST));
        wait_until(&format!("a change to {self}"), || match block_on(request(&options)).as_deref() {
            Ok([Ok(_)]) => true,
            Ok([Err((_, code))]) if *code == done => true,
            failure => {
                eprintln!("changing {self}: {failure:?}");
                false
            }
        });
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        // The request is queued at once, and nothing depends on its answer.
        drop(self.kafka.admin().delete_topics(&[&self.name], &AdminOptions::new()));
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// The records of a topic, until each partition's end has been met once.
pub struct Reader {
    consumer: BaseConsumer,
    unfinished: Vec<i32>,
}

impl Iterator for Reader {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        let deadline = Instant::now() + PATIENCE;
        while !self.unfinished.is_empty() {
            match self.consumer.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => return Some(Record::from(&message)),
                Some(Err(KafkaError::PartitionEOF(partition))) => self.unfinished.retain(|each| *each != partition),
                trouble => assert!(Instant::now() < deadline, "timed out reading a topic: {trouble:?}"),
            }
        }
        None
    }
}
