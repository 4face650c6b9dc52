//! Which partition a key belongs to. Each way agrees with librdkafka's of the same name.

/// How a key decides its record's partition. Those that end in `Random` leave it open for a record without one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partitioner {
    /// The key does not matter.
    Random,
    /// By CRC-32.
    Consistent,
    /// By CRC-32, and an empty key counts as none.
    ConsistentRandom,
    /// By the hash of the Java client.
    Murmur2,
    /// As the Java client does it.
    Murmur2Random,
    /// By the hash of Sarama.
    Fnv1a,
    /// As Sarama does it.
    Fnv1aRandom,
}

impl Partitioner {
    /// The partition for `key`, unless any will do.
    #[inline]
    pub(super) fn of(self, key: Option<&[u8]>, partitions: usize) -> Option<usize> {
        let hash = match self {
            Self::Random => return None,
            Self::Consistent => crc_fast::crc32_iso_hdlc(key.unwrap_or_default()),
            Self::ConsistentRandom => crc_fast::crc32_iso_hdlc(key.filter(|key| !key.is_empty())?),
            Self::Murmur2 => murmur2(key.unwrap_or_default()),
            Self::Murmur2Random => murmur2(key?),
            Self::Fnv1a => fnv1a(key.unwrap_or_default()),
            Self::Fnv1aRandom => fnv1a(key?),
        };
        Some((hash % partitions as u32) as usize)
    }
}

#[inline]
fn murmur2(key: &[u8]) -> u32 {
    murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff
}

fn fnv1a(key: &[u8]) -> u32 {
    let hash = key.iter().fold(0x811c_9dc5_u32, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    hash.cast_signed().unsigned_abs()
}
