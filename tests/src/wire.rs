//! The Kafka protocol by hand, for what rdkafka can neither write nor read, such as a header name that is not UTF-8.
//! Requests go to a single broker, and to partition 0 of a topic.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::{Group, Kafka, PATIENCE, Topic, wait_until};

const PRODUCE: i16 = 0;
const FETCH: i16 = 1;
const OFFSET_COMMIT: i16 = 8;
const OFFSET_FETCH: i16 = 9;
const ALTER_CLIENT_QUOTAS: i16 = 49;

/// A commit as the broker holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredCommit {
    /// The next offset to read.
    pub offset: i64,
    /// -1 stands for none.
    pub leader_epoch: i32,
    /// Whatever its writer added.
    pub metadata: Vec<u8>,
}

impl Group {
    /// The commit for partition 0.
    pub fn stored(&self, topic: &Topic) -> StoredCommit {
        // Asking for the commits first waits until the coordinator answers.
        self.committed(topic);
        let answer = topic.request(OFFSET_FETCH, 5, &string(self.id().as_bytes()), &[]);
        // A correlation id, a throttle time, one topic and one partition's number come first, and two error codes last.
        let fields = &answer[22 + topic.name().len()..answer.len() - 4];
        StoredCommit {
            offset: i64::from_be_bytes(fields[..8].try_into().expect("an offset")),
            leader_epoch: i32::from_be_bytes(fields[8..12].try_into().expect("an epoch")),
            metadata: fields[14..].to_vec(),
        }
    }

    /// Commits for partition 0. The group must have no members.
    pub fn store(&self, topic: &Topic, commit: &StoredCommit) {
        self.committed(topic);
        let no_generation_or_member = [0xff, 0xff, 0xff, 0xff, 0, 0];
        let head = [&string(self.id().as_bytes())[..], &no_generation_or_member].concat();
        let (offset, epoch) = (commit.offset.to_be_bytes(), commit.leader_epoch.to_be_bytes());
        let fields = [&offset[..], &epoch, &string(&commit.metadata)].concat();
        wait_until("the group to take a commit", || topic.request(OFFSET_COMMIT, 6, &head, &fields).ends_with(&[0, 0]));
    }
}

impl Topic {
    /// Writes one record whose only header has this name, of fewer than 50 bytes, and a null value.
    pub fn produce_header_name(&self, name: &[u8]) {
        // Lengths and counts in a record are zigzag varints, so 1 is -1 and N is 2N.
        let record = [&[0, 0, 0, 1, 1, 2, 2 * name.len() as u8], name, &[1]].concat();
        let attributes_and_times = [0; 22];
        let no_producer = [0xff; 14];
        let one = 1_i32.to_be_bytes();
        let checked = [&attributes_and_times[..], &no_producer, &one, &[2 * record.len() as u8], &record].concat();
        let batch = [&[0; 8], &sized(&[&[0, 0, 0, 0, 2], &crc32c(&checked).to_be_bytes()[..], &checked].concat())[..]];

        let no_transaction_all_acks_and_timeout = [0xff, 0xff, 0xff, 0xff, 0, 0, 0xff, 0xff];
        let before = self.ends()[0];
        self.request(PRODUCE, 3, &no_transaction_all_acks_and_timeout, &sized(&batch.concat()));
        assert_eq!(self.ends()[0], before + 1, "the broker refused the record");
    }

    /// Whether these bytes are in the first 16 MiB of the log, which must not be compressed.
    pub fn holds_bytes(&self, bytes: &[u8]) -> bool {
        let consumer = [0xff; 4];
        let no_wait = [0; 8];
        let most = [1, 0, 0, 0];
        let head = [&consumer[..], &no_wait, &most, &[0]].concat();
        let answer = self.request(FETCH, 4, &head, &[&[0; 8][..], &most].concat());
        answer.windows(bytes.len()).any(|window| window == bytes)
    }

    fn request(&self, api_key: i16, version: i16, head: &[u8], for_partition: &[u8]) -> Vec<u8> {
        let one = 1_i32.to_be_bytes();
        let name = self.name().as_bytes();
        let topic = [&one[..], &string(name), &one, &[0; 4], for_partition].concat();
        self.kafka().request(api_key, version, &[head, &topic].concat())
    }
}

impl Kafka {
    /// Holds the clients with this `client.id` to a quota, such as `producer_byte_rate`, from a moment later on.
    pub fn set_quota(&self, client_id: &str, name: &str, value: f64) {
        let one = 1_i32.to_be_bytes();
        let entity = [&one[..], &string(b"client-id"), &string(client_id.as_bytes())].concat();
        let no_removal_or_dry_run = [0, 0];
        let change = [&one[..], &string(name.as_bytes()), &value.to_be_bytes(), &no_removal_or_dry_run].concat();
        let answer = self.request(ALTER_CLIENT_QUOTAS, 0, &[&one[..], &entity, &change].concat());
        // A correlation id, a throttle time and a count come before the error code.
        assert_eq!(answer[12..14], [0, 0], "the broker refused the quota");
    }

    /// Sends one request, in a version without tagged fields, and returns its answer.
    pub(crate) fn request(&self, api_key: i16, version: i16, body: &[u8]) -> Vec<u8> {
        let correlation_and_client_ids = [0; 6];
        let header = [&api_key.to_be_bytes()[..], &version.to_be_bytes(), &correlation_and_client_ids].concat();
        let request = sized(&[&header, body].concat());

        let mut broker = TcpStream::connect(self.servers()).expect("a connection");
        broker.set_read_timeout(Some(PATIENCE)).and_then(|()| broker.write_all(&request)).expect("a sent request");
        let mut size = [0; 4];
        broker.read_exact(&mut size).expect("an answer");
        let mut answer = vec![0; u32::from_be_bytes(size) as usize];
        broker.read_exact(&mut answer).expect("an answer");
        answer
    }
}

fn string(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn crc32c(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0x82f6_3b78);
    !bytes.iter().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), shift))
}
