"""Says why a value is not JSON, without quoting it."""

import re

FORMATS = [
    (rb"\Z", "it is empty, which is not the same as a tombstone"),
    (rb"\xff\xfe\0\0|\0\0\xfe\xff|[{\[]\0\0\0", "it is UTF-32; have the producer write UTF-8"),
    (rb"\xff\xfe|\xfe\xff|[\t-~]\0[^\0]\0|\0[\t-~]\0[^\0]", "it is UTF-16; have the producer write UTF-8"),
    (rb"\0....[{\[]", "the JSON is behind a schema registry's prefix"),
    (rb"\0.....", "it starts as a schema registry's Avro or Protobuf does"),
    (rb"\x03[\0\x05]", "it starts with the prefix of AWS Glue's schema registry"),
    (rb"Obj\x01|\xc3\x01", "it is Avro"),
    (rb"\xac\xed", "it is a serialized Java object; have the producer write JSON"),
    (rb"\x1f\x8b", "it is compressed with gzip"),
    (rb"\x78[\x01\x9c\xda]", "it is compressed with zlib"),
    (rb"\x28\xb5\x2f\xfd", "it is compressed with zstd"),
    (rb"\x04\x22\x4d\x18", "it is compressed with LZ4"),
    (rb"\x82SNA|\xff\x06\0\0s", "it is compressed with Snappy"),
    (rb"(\xef\xbb\xbf)?<", "it looks like XML"),
    (rb"(?![{\[]).*[\0-\x08]", "it is binary, such as Avro or Protobuf"),
]
"""How other formats start, and what to say of each."""


def likely_cause(value: bytes) -> str | None:
    """What the value is instead, if its bytes show it."""
    for start, cause in FORMATS:
        if re.match(start, value, re.DOTALL):
            return cause
    try:
        value.decode()
    except UnicodeDecodeError:
        return "it is not UTF-8, and may be Windows-1252 or Latin-1; have the producer write UTF-8"
    return None
