//! Logs that lose their tails, as after a power cut or an unclean election.

use std::fs::{self, OpenOptions};
use std::path::Path;

use crate::{Cluster, Topic, wait_until};

impl Cluster {
    /// Kills every broker, cuts each of these partitions off at its offset, and returns when the cluster is whole.
    ///
    /// Kafka stores whole batches, so a cut begins with the first batch that starts at or after its offset. Each call
    /// of [`Topic::produce`] starts a batch. Records that are written afterwards have a new leader epoch.
    pub fn truncate(&mut self, cuts: &[(&Topic, i32, i64)]) {
        let folders: Vec<_> = self.data().collect();
        self.kill_all();
        for (broker, data) in folders.iter().enumerate() {
            for (topic, partition, offset) in cuts {
                cut_partition(&data.join(format!("{topic}-{partition}")), *offset);
            }
            self.wait_until_fenced(broker);
            self.launch(broker);
        }
        self.wait_until_whole();
        for (topic, ..) in cuts {
            wait_until("the truncated topic to answer", || !topic.ends().is_empty());
        }
    }
}

fn cut_partition(folder: &Path, offset: i64) {
    let files = fs::read_dir(folder).expect("a partition's folder").map(|entry| entry.expect("a file").path());
    for segment in files.filter(|path| path.extension().is_some_and(|extension| extension == "log")) {
        let kept = bytes_below(&fs::read(&segment).expect("a segment"), offset);
        let file = OpenOptions::new().write(true).open(&segment);
        file.and_then(|file| file.set_len(kept as u64)).expect("a shorter segment");
    }
}

/// The size of the batches that start below `offset`. A batch begins with its offset, and the size of its rest.
fn bytes_below(segment: &[u8], offset: i64) -> usize {
    let mut size = 0;
    while let Some(header) = segment.get(size..size + 12) {
        let (first, rest) = header.split_at(8);
        if i64::from_be_bytes(first.try_into().expect("8 bytes")) >= offset {
            break;
        }
        size += header.len() + u32::from_be_bytes(rest.try_into().expect("4 bytes")) as usize;
    }
    size.min(segment.len())
}
