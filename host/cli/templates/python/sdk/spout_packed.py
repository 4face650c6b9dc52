"""Takes a whole batch in the packed layout, version 1, and answers in it."""

from collections.abc import Callable
from struct import Struct
from typing import Any

from spout import Record, Result, Settings
from spout_errors import refusal
from spout_tuples import Tuple, streams, tuples
from spout_values import Json, Value
from wit_world.imports import batch as host_batch
from wit_world.imports import store as host_store

LAYOUT_VERSION = 1

DONE, TUPLE, HEADERS, ROUTE, PARTITION, TIMESTAMP = range(6)
ERRORS = {"invalid": 6, "retry": 7, "hold": 8}
NULL, FALSE, TRUE, INTEGER, FLOAT, TEXT, BYTES, JSON = range(8)
KEY_AS_BYTES, VALUE_AS_BYTES = 0x16, 0x26
NO_TIMESTAMP = -(2**63)
NO_HEADERS = bytes(4)

# Lengths are read as signed, so that the one for none is -1.
read_batch = Struct("<iIIi").unpack_from
read_record = Struct("<qqi").unpack_from
read_length = Struct("<i").unpack_from
write_length = Struct("<i").pack
write_tuple_start = Struct("<BHH").pack
write_blob_start = Struct("<BI").pack
write_integer = Struct("<Bq").pack
write_float = Struct("<Bd").pack


class BatchStore:
    """The host's store. In a batch it says whose calls those are, for the records that make any."""

    def __init__(self) -> None:
        self.unannounced: int | None = None

    def get(self, key: bytes) -> bytes | None:
        self.announce()
        return host_store.get(key)

    def set(self, key: bytes, value: bytes, ttl_millis: int | None) -> None:
        self.announce()
        host_store.set(key, value, ttl_millis)

    def delete(self, key: bytes) -> None:
        self.announce()
        host_store.delete(key)

    def announce(self) -> None:
        if self.unannounced is not None:
            host_batch.begin_record(self.unannounced)
            self.unannounced = None


store = BatchStore()


def answer_batch(batch: bytes, transform: Callable[[Record, Settings], Result], settings: Settings) -> bytes:
    """A call costs as much as several lines here, so the work that every record needs is written out in the loop."""
    partition, attempt, enough, length = read_batch(batch)
    at, end = 16 + length, len(batch)
    topic = batch[16:at].decode()
    is_usual = streams.get("default") == ["key", "value"]
    usual_start = write_tuple_start(TUPLE, list(streams).index("default"), 2) if is_usual else b""
    start_with_null, start_with_key = usual_start + bytes([NULL]), usual_start + bytes([KEY_AS_BYTES])
    answer = bytearray()
    index = 0
    while at < end and len(answer) <= enough:
        offset, timestamp, length = read_record(batch, at)
        at += 20
        key = None if length < 0 else batch[at : (at := at + length)]
        (length,) = read_length(batch, at)
        at += 4
        value = None if length < 0 else batch[at : (at := at + length)]
        if batch[at : (at := at + 4)] == NO_HEADERS:
            headers = []
        else:
            headers = read_headers(batch[at : (at := at + read_length(batch, at - 4)[0])])
        if timestamp == NO_TIMESTAMP:
            timestamp = None
        record = Record(value, key, headers, topic, partition, offset, timestamp, attempt)

        store.unannounced = index
        try:
            result: Any = transform(record, settings)
            # Most results are one dict with the record's own key, and a value that needs no checks.
            if (
                type(result) is dict
                and is_usual
                and len(result) == 1 + ("key" in result)
                and result.get("key", record.key) is key
                and ((kind := type(given := result.get("value", 0))) is bytes or kind is str and given.isascii())
            ):
                answer += start_with_null if key is None else start_with_key
                if given is value:
                    answer.append(VALUE_AS_BYTES)
                else:
                    answer += write_blob_start(TEXT if kind is str else BYTES, len(given))
                    answer += given.encode() if kind is str else given
            elif result is not None:
                # Nothing is written until all the tuples have been made, as an error discards them.
                for each in tuples(result, record, transform):
                    write_tuple(answer, each, key, value)
        except BaseException as error:  # noqa: BLE001
            why, message = refusal(error)
            write_blob(answer, ERRORS[why], message.encode())
            break
        answer.append(DONE)
        index += 1
        attempt = 1
    store.unannounced = None
    return bytes(answer)


def read_headers(packed: bytes) -> list[tuple[str, bytes | None]]:
    headers, at = [], 0
    while at < len(packed):
        (length,) = read_length(packed, at)
        name = packed[at + 4 : (at := at + 4 + length)].decode(errors="replace")
        (length,) = read_length(packed, at)
        at += 4
        headers.append((name, None if length < 0 else packed[at : (at := at + length)]))
    return headers


def write_tuple(answer: bytearray, each: Tuple, record_key: bytes | None, record_value: bytes | None) -> None:
    answer += write_tuple_start(TUPLE, list(streams).index(each.stream), len(each.values))
    for value in each.values:
        write_value(answer, value, record_key, record_value)
    if each.headers is not None:
        parts = [optional_blob(part) for name, value in each.headers for part in (name.encode(), value)]
        write_blob(answer, HEADERS, b"".join(parts))
    if each.route is not None:
        write_blob(answer, ROUTE, each.route.encode())
    if each.partition is not None:
        answer += write_integer(PARTITION, each.partition)
    if each.timestamp is not None:
        answer += write_integer(TIMESTAMP, each.timestamp)


def write_value(answer: bytearray, value: Value, record_key: bytes | None, record_value: bytes | None) -> None:
    if value is None:
        answer.append(NULL)
    elif value is record_key:
        answer.append(KEY_AS_BYTES)
    elif value is record_value:
        answer.append(VALUE_AS_BYTES)
    elif isinstance(value, Json):
        write_blob(answer, JSON, value.text.encode())
    elif isinstance(value, str):
        write_blob(answer, TEXT, value.encode())
    elif isinstance(value, bytes):
        write_blob(answer, BYTES, value)
    elif isinstance(value, bool):
        answer.append(TRUE if value else FALSE)
    elif isinstance(value, int):
        answer += write_integer(INTEGER, value)
    else:
        answer += write_float(FLOAT, value)


def write_blob(answer: bytearray, tag: int, content: bytes) -> None:
    answer += write_blob_start(tag, len(content))
    answer += content


def optional_blob(content: bytes | None) -> bytes:
    return write_length(-1) if content is None else write_length(len(content)) + content
