"""What a Spout plugin is given, and what it may return or raise."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, timedelta
from json.scanner import make_scanner
from typing import Any, Protocol

from spout_formats import likely_cause

Settings = dict[str, Any]
"""The pipeline's `settings`, and its `files` as bytes."""

Fields = Mapping[str, Any]
"""A tuple's values by field. A dict or list becomes JSON, and `key` defaults to the record's."""

Pattern = str | tuple[str, str | None]
"""The topics to read, or those and the ones to leave out, as regular expressions for a whole name."""

_scan = make_scanner(json.JSONDecoder())  # type: ignore[arg-type]


@dataclass
class Record:
    """One Kafka record. A value of None is a tombstone."""

    value: bytes | None
    key: bytes | None = None
    headers: list[tuple[str, bytes | None]] = field(default_factory=list)
    topic: str = "test"
    partition: int = 0
    offset: int = 0
    timestamp: int | None = None
    attempt: int = 1

    def text(self) -> str | None:
        """The value as UTF-8."""
        return None if self.value is None else self.value.decode()

    def json(self) -> Any:
        """The value as JSON, or None for a tombstone. It may have a byte order mark, and end in zero bytes."""
        if self.value is None:
            return None
        try:
            # Nearly every value is a document and nothing else, which this reads in half the time of `json.loads`.
            text = self.value.decode()
            document, end = _scan(text, 0)
            if end == len(text):
                return document
        except (StopIteration, ValueError):
            pass
        try:
            return json.loads(self.value.decode().removeprefix("\ufeff").rstrip("\0 \t\r\n"))
        except ValueError as error:
            if cause := likely_cause(self.value):
                error.add_note(cause)
            raise

    def header(self, name: str) -> bytes | None:
        """The value of the last header of this name."""
        return dict(self.headers).get(name)


@dataclass
class Output:
    """A tuple with more than its fields. Headers of None keep the record's."""

    fields: Fields
    _: KW_ONLY
    stream: str = "default"
    headers: Iterable[tuple[str, bytes | str | None]] | None = None
    route: str | None = None
    partition: int | None = None
    timestamp: int | datetime | None = None


Result = Fields | Output | Iterable[Fields | Output] | None
"""One tuple, several, or None to filter the record out."""


class Invalid(Exception):
    """No attempt can succeed: the record is given up at once. Most other exceptions mean the same."""


class Retry(Exception):
    """A later attempt may succeed."""


class Hold(Exception):
    """The record is good but this plugin cannot handle it: its partition waits, and nothing is given up."""


class Store(Protocol):
    """Where state is kept, as bytes."""

    def get(self, key: bytes) -> bytes | None: ...
    def set(self, key: bytes, value: bytes, ttl_millis: int | None) -> None: ...
    def delete(self, key: bytes) -> None: ...


class MemoryStore(dict[bytes, bytes]):
    """Stands in for the host's store in your own tests. Nothing in it expires."""

    def set(self, key: bytes, value: bytes, ttl_millis: int | None) -> None:
        self[key] = value

    def delete(self, key: bytes) -> None:
        self.pop(key, None)


class State:
    """What the stage remembers of the record's partition. An exception undoes the record's writes."""

    def __init__(self) -> None:
        self.store: Store = MemoryStore()

    def get(self, key: str | bytes, default: Any = None) -> Any:
        """The value of `key`, or `default` if it has none or that has expired."""
        value = self.store.get(_key(key))
        return default if value is None else json.loads(value)

    def set(self, key: str | bytes, value: Any, ttl: float | timedelta | None = None) -> None:
        """Gives `key` a value that JSON can hold. It expires after `ttl` seconds, by the records' timestamps."""
        seconds = ttl.total_seconds() if isinstance(ttl, timedelta) else ttl
        if seconds is not None and not 0 < seconds < 1e15:
            raise ValueError("`ttl` must be a number of seconds above zero, or None")
        text = json.dumps(value, separators=(",", ":"), allow_nan=False)
        self.store.set(_key(key), text.encode(), None if seconds is None else max(1, round(seconds * 1000)))

    def delete(self, key: str | bytes) -> None:
        """Forgets `key`."""
        self.store.delete(_key(key))


def _key(key: object) -> bytes:
    if not isinstance(key, str | bytes):
        raise TypeError(f"a key of the state must be str or bytes, not {type(key).__name__}")
    return key.encode() if isinstance(key, str) else key


state = State()
"""It needs a `[state]` table in the pipeline, and can be used only in `transform`."""
