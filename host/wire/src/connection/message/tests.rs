use bytes::BytesMut;
use kafka_protocol::messages::*;

use super::*;

/// Checks that `response` is read in each version, and that no damage to it takes the process down.
fn check<R: Api>(response: impl Fn(i16) -> R::Response)
where
    R::Response: PartialEq + std::fmt::Debug,
{
    let mut rng = fastrand::Rng::with_seed(1);
    for version in R::SPOKEN {
        let mut frame = BytesMut::new();
        let header = ResponseHeader::default().with_correlation_id(7);
        header.encode(&mut frame, R::Response::header_version(version)).unwrap();
        response(version).encode(&mut frame, version).unwrap();
        assert_eq!(decode::<R>(frame.clone().freeze(), version, 7), Some(response(version)));
        assert_eq!(decode::<R>(frame.clone().freeze(), version, 8), None);
        for at in 0..frame.len() {
            assert_eq!(decode::<R>(Bytes::copy_from_slice(&frame[..at]), version, 7), None);
            // These claim billions of items as a varint and as a fixed number, and the third is any other damage.
            for damage in [[0xff, 0xff, 0xff, 0xff, 0x0f], [0x7f, 0xff, 0xff, 0xff, 0], [(); 5].map(|()| rng.u8(..))] {
                for replaced in [1, 5] {
                    let damaged = [&frame[..at], &damage, frame.get(at + replaced..).unwrap_or_default()].concat();
                    decode::<R>(damaged.into(), version, 7);
                }
            }
        }
    }
}

fn name() -> TopicName {
    StrBytes::from("orders").into()
}

#[test]
fn a_fetch_answer_is_read_and_no_length_in_it_is_believed() {
    use fetch_response::*;
    let partition = PartitionData::default()
        .with_diverging_epoch(EpochEndOffset::default().with_epoch(3))
        .with_current_leader(LeaderIdAndEpoch::default().with_leader_epoch(4))
        .with_snapshot_id(SnapshotId::default().with_epoch(5))
        .with_aborted_transactions(Some(vec![AbortedTransaction::default(); 2]))
        .with_records(Some("batches".into()))
        .with_unknown_tagged_field(9, "later".into());
    check::<FetchRequest>(|version| {
        let topic = FetchableTopicResponse::default().with_partitions(vec![partition.clone(); 2]);
        let topic = if version < 13 { topic.with_topic(name()) } else { topic.with_topic_id(uuid::Uuid::from_u128(1)) };
        FetchResponse::default().with_responses(vec![topic; 2])
    });
}

#[test]
fn the_other_answers_are_read_and_no_length_in_them_is_believed() {
    check::<ProduceRequest>(|_| {
        use produce_response::*;
        let record = BatchIndexAndErrorMessage::default().with_batch_index_error_message(Some("no".into()));
        let partition = PartitionProduceResponse::default().with_record_errors(vec![record; 2]);
        let topic = TopicProduceResponse::default().with_name(name()).with_partition_responses(vec![partition; 2]);
        ProduceResponse::default().with_responses(vec![topic; 2])
    });
    check::<MetadataRequest>(|_| {
        use metadata_response::*;
        let partition = MetadataResponsePartition::default().with_isr_nodes(vec![1.into(), 2.into()]);
        let topic = MetadataResponseTopic::default().with_name(Some(name())).with_partitions(vec![partition; 2]);
        let broker = MetadataResponseBroker::default().with_host("kafka".into());
        MetadataResponse::default().with_brokers(vec![broker; 2]).with_topics(vec![topic; 2])
    });
    check::<ApiVersionsRequest>(|_| ApiVersionsResponse::default().with_api_keys(vec![Default::default(); 2]));
    check::<SaslHandshakeRequest>(|_| SaslHandshakeResponse::default().with_mechanisms(vec!["PLAIN".into(); 2]));
    check::<SaslAuthenticateRequest>(|_| SaslAuthenticateResponse::default().with_auth_bytes("r=1".into()));
    check::<InitProducerIdRequest>(|_| InitProducerIdResponse::default());
}
