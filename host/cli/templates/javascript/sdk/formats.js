// Says why a value is not JSON, without quoting it.

/** @type {[RegExp, string][]} How other formats start, in hexadecimal, and what to say of each. */
const FORMATS = [
  [/^$/, "it is empty, which is not the same as a tombstone"],
  [/^(fffe0000|0000feff|[57]b000000)/, "it is UTF-32; have the producer write UTF-8"],
  [/^(fffe|feff|[2-7].00(?!00)..00|00[2-7].00(?!00))/, "it is UTF-16; have the producer write UTF-8"],
  [/^00.{8}[57]b/, "the JSON is behind a schema registry's prefix"],
  [/^00.{10}/, "it starts as a schema registry's Avro or Protobuf does"],
  [/^030[05]/, "it starts with the prefix of AWS Glue's schema registry"],
  [/^(4f626a01|c301)/, "it is Avro"],
  [/^aced/, "it is a serialized Java object; have the producer write JSON"],
  [/^1f8b/, "it is compressed with gzip"],
  [/^78(01|9c|da)/, "it is compressed with zlib"],
  [/^28b52ffd/, "it is compressed with zstd"],
  [/^04224d18/, "it is compressed with LZ4"],
  [/^(82534e41|ff06000073)/, "it is compressed with Snappy"],
  [/^(efbbbf)?3c/, "it looks like XML"],
  [/^(?![57]b)(..)*0[0-8]/, "it is binary, such as Avro or Protobuf"],
];

/**
 * @param {Uint8Array} value
 * @param {Error} error What decoding or parsing it threw.
 * @returns {string | undefined} What the value is instead, if its bytes show it.
 */
export function likelyCause(value, error) {
  const start = Array.from(value.subarray(0, 64), (byte) => byte.toString(16).padStart(2, "0")).join("");
  const format = FORMATS.find(([pattern]) => pattern.test(start));
  if (format) return format[1];
  if (!(error instanceof SyntaxError)) {
    return "it is not UTF-8, and may be Windows-1252 or Latin-1; have the producer write UTF-8";
  }
  if (/[:,[]\s*(NaN|-?Infinity)\s*[,}\]]/.test(new TextDecoder().decode(value))) {
    return "JSON has no NaN or Infinity; have the producer write null or a string";
  }
}
