//! Feeds the decoder of record batches whatever libFuzzer makes up. `tests/run fuzz` runs it.

#![no_main]

#[path = "../../../host/wire/src/batch/mod.rs"]
#[allow(dead_code, unused_imports, unfulfilled_lint_expectations, reason = "it is written as a library's module")]
mod batch;

use std::ops::ControlFlow;

use batch::{AbortedTransaction, BatchWriter, Codec, Compression, LogReader, Outgoing, Position, ReadOptions, Stamp};

const HEADER_BYTES: usize = 61;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    read(bytes);
    // A codec's framing is hard to come upon by chance, so the bytes also go over the end of a real batch.
    if let [choice, at, damage @ ..] = bytes {
        let codec = [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd].get(usize::from(choice % 5));
        let mut batch = sample(codec.copied());
        batch.iter_mut().skip(HEADER_BYTES + usize::from(*at)).zip(damage).for_each(|(byte, mask)| *byte ^= mask);
        read(&batch);
    }
});

fn sample(codec: Option<Codec>) -> Vec<u8> {
    let mut writer = BatchWriter::with_capacity(0);
    for length in [0, 10, 300] {
        let headers = &mut [(&b"name"[..], None)].into_iter();
        writer.push(Outgoing { key: None, value: Some(&[7; 300][..length]), timestamp: None, headers }, 1, usize::MAX);
    }
    writer.seal(Stamp { producer_id: 0, epoch: 0, sequence: 0 }, codec.map(|codec| Compression { codec, level: None }))
}

/// The reader must end, stay within its memory, and give offsets that rise.
fn read(log: &[u8]) {
    let aborted = vec![AbortedTransaction { producer_id: 1, first_offset: 0 }];
    let options = ReadOptions { checks_crcs: false, max_record_bytes: 1 << 20 };
    let mut reader = LogReader::new(log, Position { offset: 1, leader_epoch: None }, aborted, options);
    let mut next = 1;
    let mut take = |record: batch::Record<'_>| {
        assert!(record.offset >= next);
        next = record.offset + 1;
        if record.headers.count().is_multiple_of(2) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    while let Ok(true) = reader.read(&mut take) {
        assert!(reader.memory() < 4 << 20);
    }
    assert!(reader.position().offset >= next);
}
