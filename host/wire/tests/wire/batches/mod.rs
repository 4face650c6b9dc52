//! The batch codec: against another implementation, against a model of a log, and against damage.

mod log;

use std::ops::ControlFlow;

use fastrand::Rng;
use kafka_protocol::records::RecordBatchDecoder;
use spouthost_wire::batch::{AbortedTransaction, Codec, LogReader, Position, ReadOptions, Unreadable};

use self::log::{CODECS, Log, Owned, RECORDS, mend, write};
use crate::for_each_seed;

const OPTIONS: ReadOptions = ReadOptions { checks_crcs: true, max_record_bytes: 1 << 20 };

struct Found {
    /// Each record, with the epoch that the reader gave for it.
    records: Vec<(Owned, Option<i32>)>,
    position: Position,
    error: Option<Unreadable>,
}

/// Reads in calls of random length.
fn read(rng: &mut Rng, log: &[u8], offset: i64, aborted: Vec<AbortedTransaction>, options: ReadOptions) -> Found {
    let mut reader = LogReader::new(log, Position { offset, leader_epoch: None }, aborted, options);
    let mut records = Vec::new();
    loop {
        let mut taken = Vec::new();
        let result = reader.read(|record| {
            taken.push(Owned::from(record));
            if rng.u32(..10) == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        records.extend(taken.into_iter().map(|record| (record, reader.position().leader_epoch)));
        if !matches!(result, Ok(true)) {
            return Found { records, position: reader.position(), error: result.err() };
        }
    }
}

#[test]
fn another_decoder_reads_what_is_written() {
    for_each_seed(300, |rng| {
        let records = Vec::from_iter((0..rng.i64(1..80)).map(|offset| Owned::random(rng, offset)));
        let decoded = RecordBatchDecoder::decode(&mut bytes::Bytes::from(write(&records, 7, None))).unwrap().records;
        assert!(
            decoded.iter().all(|it| (it.producer_id, it.producer_epoch, it.sequence) == (7, 3, 9 + it.offset as i32))
        );
        let decoded = decoded.into_iter().map(|record| Owned {
            offset: record.offset,
            timestamp: Some(record.timestamp),
            key: record.key.map(Vec::from),
            value: record.value.map(Vec::from),
            headers: record
                .headers
                .into_iter()
                .map(|(name, value)| (name.as_bytes().into(), value.map(Vec::from)))
                .collect(),
        });
        assert!(decoded.eq(records));
    });
}

#[test]
fn fetches_that_begin_and_end_anywhere_find_each_wanted_record_once() {
    for_each_seed(600, |rng| {
        let (log, reads_committed) = (Log::random(rng), rng.u32(..4) > 0);
        let end = log.batches.last().unwrap().end;
        let start = rng.i64(log.batches[0].end - 3..end);
        let (mut offset, mut found) = (start, Vec::new());
        while offset < end {
            let batches = Vec::from_iter(log.batches.iter().filter(|batch| batch.end > offset).map(|it| &it.bytes[..]));
            let mut piece = batches.concat();
            piece.truncate(rng.usize(batches[0].len()..=piece.len()));
            let listed = log.aborted.iter().filter(|(_, marker)| reads_committed && *marker >= offset);
            let fetch = read(rng, &piece, offset, listed.map(|(aborted, _)| *aborted).collect(), OPTIONS);
            assert!(fetch.error.is_none() && fetch.position.offset > offset, "{:?}", fetch.error);
            offset = fetch.position.offset;
            found.extend(fetch.records);
        }
        let wanted = log.batches.iter().filter(|batch| !(reads_committed && batch.is_aborted));
        let wanted = wanted.flat_map(|batch| batch.records.iter().map(|record| (record.clone(), Some(batch.epoch))));
        assert_eq!(offset, end);
        assert!(wanted.filter(|(record, _)| record.offset >= start).eq(found));
    });
}

#[test]
fn one_wrong_byte_under_the_checksum_stops_the_reader_before_its_batch() {
    for_each_seed(300, |rng| {
        let mut log = Log::random(rng);
        let number = rng.usize(..log.batches.len());
        let at = rng.usize(17..log.batches[number].bytes.len());
        log.batches[number].bytes[at] ^= rng.u8(1..);
        let bytes = Vec::from_iter(log.batches.iter().flat_map(|batch| batch.bytes.iter().copied()));
        let found = read(rng, &bytes, 0, Vec::new(), OPTIONS);
        assert!(matches!(found.error, Some(Unreadable::Checksum)), "{:?}", found.error);
        assert_eq!(found.position.offset, log.batches[..number].last().map_or(0, |batch| batch.end));
    });
}

#[test]
fn no_damage_panics_or_puts_offsets_out_of_order() {
    for_each_seed(1500, |rng| {
        let log = Log::random(rng);
        let mut bytes = Vec::new();
        for mut batch in log.batches.into_iter().map(|batch| batch.bytes) {
            for _ in 0..rng.u32(..3) {
                // Most damage goes where the numbers are.
                let reach = if rng.bool() { batch.len().min(RECORDS + 12) } else { batch.len() };
                let at = rng.usize(..reach);
                match rng.u32(..4) {
                    0 => batch.truncate(at.max(RECORDS)),
                    1 => batch.iter_mut().skip(at).take(rng.usize(1..11)).for_each(|byte| *byte = 0xff),
                    2 => batch.insert(at, rng.u8(..)),
                    _ => batch[at] = rng.u8(..),
                }
            }
            if rng.u32(..10) > 0 {
                mend(&mut batch);
            }
            bytes.extend(batch);
        }
        let options = ReadOptions { checks_crcs: rng.bool(), ..OPTIONS };
        let found = read(rng, &bytes, 0, log.aborted.iter().map(|(aborted, _)| *aborted).collect(), options);
        let offsets = found.records.iter().map(|(record, _)| record.offset);
        assert!(offsets.chain([found.position.offset]).is_sorted_by(|one, next| one < next));
    });
}

#[test]
fn a_huge_batch_is_unpacked_in_little_memory_and_a_huge_record_is_refused() {
    let record = |offset, bytes| Owned { offset, timestamp: Some(1), value: Some(vec![0; bytes]), ..Owned::default() };
    let records = Vec::from_iter((0..200).map(|offset| record(offset, if offset == 199 { 2 << 20 } else { 100_000 })));
    for codec in CODECS.into_iter().flatten() {
        let batch = write(&records, 0, Some(codec));
        let mut reader = LogReader::new(&batch, Position { offset: 0, leader_epoch: None }, Vec::new(), OPTIONS);
        let error = loop {
            match reader.read(|_| ControlFlow::Break(())) {
                Ok(has_more) => assert!(has_more && reader.memory() < 3 << 20, "{codec:?}"),
                Err(error) => break error,
            }
        };
        assert!(matches!(error, Unreadable::TooLarge { .. }) && reader.position().offset == 199, "{codec:?}: {error}");
    }
}

#[test]
fn a_snappy_block_that_claims_gigabytes_is_refused() {
    let mut batch = write(&[Owned { value: Some(vec![0; 1000]), ..Owned::default() }], 0, Some(Codec::Snappy));
    batch.splice(RECORDS.., [0xff, 0xff, 0xff, 0xff, 0x0f, 0, 0]);
    mend(&mut batch);
    let found = read(&mut Rng::new(), &batch, 0, Vec::new(), ReadOptions { max_record_bytes: usize::MAX, ..OPTIONS });
    assert!(found.error.is_some_and(|error| error.to_string().contains("claims to hold")));
}
