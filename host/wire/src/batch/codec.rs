//! Kafka's four codecs, in the framings that its clients write.

use std::io::{self, Cursor, Read, Write};

use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

/// Java's Snappy starts with this, and then with its two version numbers.
const JAVA_SNAPPY: &[u8] = b"\x82SNAPPY\0";
const JAVA_SNAPPY_VERSIONS: [u8; 8] = [0, 0, 0, 1, 0, 0, 0, 1];
const JAVA_SNAPPY_BLOCK: usize = 32 << 10;

/// Snappy's best is a copy of 64 bytes that is written in 3, so a block that claims more is damaged.
const SNAPPY_BEST_RATIO: usize = 22;

/// Zstandard's usual levels need a window of up to 2^23 bytes, and its highest level 2^27.
const ZSTD_WINDOW_LOGS: (u32, u32) = (23, 27);

/// How a batch's records are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are those of the codecs")]
pub enum Codec {
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

/// A codec to write with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compression {
    /// The codec.
    pub codec: Codec,
    /// The level for gzip or Zstandard, if it is not their default.
    pub level: Option<u32>,
}

impl Codec {
    pub(super) fn with_number(number: i16) -> Option<Self> {
        [Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd].into_iter().find(|&codec| codec as i16 == number)
    }

    /// Decompresses `packed` as it is read, in about `max_bytes` of memory at most.
    pub(super) fn reader<'a>(self, packed: &'a [u8], max_bytes: usize) -> io::Result<Box<dyn Read + Send + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Self::Snappy => match packed.strip_prefix(JAVA_SNAPPY) {
                Some(rest) => {
                    let blocks = rest.get(JAVA_SNAPPY_VERSIONS.len()..).ok_or(io::ErrorKind::UnexpectedEof)?;
                    Box::new(JavaSnappy { blocks, block: Cursor::default(), max_bytes })
                }
                None => Box::new(snappy_block(packed, max_bytes)?),
            },
            Self::Lz4 => Box::new(FrameDecoder::new(packed)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(packed)?;
                decoder.window_log_max(max_bytes.max(1).ilog2().clamp(ZSTD_WINDOW_LOGS.0, ZSTD_WINDOW_LOGS.1))?;
                Box::new(decoder)
            }
        })
    }
}

impl Compression {
    /// Appends `plain` to `out`, compressed.
    pub(super) fn compress(self, plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self.codec {
            Codec::Gzip => {
                let level = self.level.map(|level| flate2::Compression::new(level.min(9))).unwrap_or_default();
                let mut encoder = flate2::write::GzEncoder::new(out, level);
                encoder.write_all(plain)?;
                encoder.finish()?;
            }
            Codec::Snappy => {
                out.extend_from_slice(JAVA_SNAPPY);
                out.extend_from_slice(&JAVA_SNAPPY_VERSIONS);
                let mut encoder = snap::raw::Encoder::new();
                for block in plain.chunks(JAVA_SNAPPY_BLOCK) {
                    let packed = encoder.compress_vec(block)?;
                    out.extend_from_slice(&(packed.len() as u32).to_be_bytes());
                    out.extend_from_slice(&packed);
                }
            }
            Codec::Lz4 => {
                // Blocks are independent by default, and Java reads no others.
                let mut encoder = FrameEncoder::with_frame_info(FrameInfo::new().block_size(BlockSize::Max64KB), out);
                encoder.write_all(plain)?;
                encoder.finish()?;
            }
            // This states the size, by which librdkafka makes its buffer.
            Codec::Zstd => out.extend_from_slice(&zstd::bulk::compress(plain, self.level.unwrap_or(0) as i32)?),
        }
        Ok(())
    }
}

/// Blocks of Snappy, each after its length.
struct JavaSnappy<'a> {
    blocks: &'a [u8],
    block: Cursor<Vec<u8>>,
    max_bytes: usize,
}

impl Read for JavaSnappy<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.block.position() == self.block.get_ref().len() as u64 && !self.blocks.is_empty() {
            let (length, mut rest) = self.blocks.split_first_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
            let packed = rest.split_off(..u32::from_be_bytes(*length) as usize).ok_or(io::ErrorKind::UnexpectedEof)?;
            self.block = snappy_block(packed, self.max_bytes)?;
            self.blocks = rest;
        }
        self.block.read(out)
    }
}

/// A block can only be decompressed whole.
fn snappy_block(packed: &[u8], max_bytes: usize) -> io::Result<Cursor<Vec<u8>>> {
    let bytes = snap::raw::decompress_len(packed)?;
    if bytes > max_bytes.min(packed.len().saturating_mul(SNAPPY_BEST_RATIO)) {
        return Err(io::Error::other(format!("a block of {} bytes claims to hold {bytes}", packed.len())));
    }
    Ok(Cursor::new(snap::raw::Decoder::new().decompress_vec(packed)?))
}
