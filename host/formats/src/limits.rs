//! The bounds on schemas and payloads. Whatever is past one is refused with an error that names it.

/// How deeply arrays, objects and messages may nest, in a payload and in the text of a schema.
pub const MAX_DEPTH: usize = 100;

/// The most bytes that a schema and its references may have together.
pub const MAX_SCHEMA_BYTES: usize = 8 << 20;

/// The most references that a schema may have, directly or not.
pub const MAX_REFERENCES: usize = 1000;

/// The most bytes in the full name of a type.
pub const MAX_NAME_BYTES: usize = 512;

/// The most branches that an Avro union may have.
pub const MAX_BRANCHES: usize = 1000;

/// The most digits that an Avro decimal may have.
pub const MAX_DECIMAL_DIGITS: usize = 1000;

/// How many subschemas of a JSON Schema may be applied one within another, for a value of any depth.
pub const MAX_VALIDATION_DEPTH: u64 = 512;

/// The most times that subschemas of a JSON Schema might be applied to the values of one payload.
pub const MAX_VALIDATION_STEPS: u64 = 1 << 28;

/// The most times that a JSON Schema's pattern may backtrack on one string. Only a schema that has a look-around or a
/// back-reference backtracks at all.
pub const MAX_BACKTRACKS: usize = 20_000;

/// The most bytes that one payload may become.
pub const MAX_OUTPUT_BYTES: usize = 64 << 20;

/// The most bytes that an input of this size may become: 1 MiB and 512 times its size, up to [`MAX_OUTPUT_BYTES`].
///
/// A few bytes can stand for a billion nulls, and a bound that follows the input refuses those quickly.
pub fn max_output_bytes(input_bytes: usize) -> usize {
    input_bytes.saturating_mul(512).saturating_add(1 << 20).min(MAX_OUTPUT_BYTES)
}
