"""What a Spout plugin is given, and what it may return or raise."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from spout_formats import likely_cause

Settings = dict[str, Any]
"""The pipeline's `settings`, and its `files` as bytes."""

Fields = Mapping[str, Any]
"""A tuple's values by field. A dict or list becomes JSON, and `key` defaults to the record's."""

Pattern = str | tuple[str, str | None]
"""The topics to read, or those and the ones to leave out, as regular expressions for a whole name."""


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
    timestamp: int | None = None


Result = Fields | Output | Iterable[Fields | Output] | None
"""One tuple, several, or None to filter the record out."""


class Invalid(Exception):
    """No attempt can succeed: the record is given up at once. Any other exception means the same."""


class Retry(Exception):
    """A later attempt may succeed."""


class Hold(Exception):
    """The record is good but this plugin cannot handle it: its partition waits, and nothing is given up."""
