"""Turns what a plugin returns into the few types that a tuple can hold."""

import sys
from binascii import b2a_base64
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from spout_errors import encodable
from spout_json import dumps

MAX_EXPONENT = 1000
"""A decimal is written in full, so its exponent says how long that is."""

MAX_PATH = 20


# `isinstance` is given tuples here and in the rest of the SDK's work for each record, as a union is made anew each time.
BINARY = (bytes, bytearray, memoryview)


@dataclass(slots=True)
class Json:
    """One JSON document."""

    text: str


Value = None | bool | int | float | str | bytes | Json


class Misfit(Exception):
    """The plugin returned something that is no tuple, or that a tuple cannot hold."""


def field_value(name: str, value: Any) -> Value:
    """The value of the field `name`, as exactly one of the types of `Value`."""
    kind = type(value)
    if kind is bytes or value is None or kind is bool or kind is str and value.isascii():
        return value  # type: ignore[no-any-return]
    try:
        if kind is not dict and kind is not list and (plain := scalar(name, value)) is not None:
            return plain
        document = encode(value)
        return Json(document if document.isascii() else encodable(document))
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise Misfit(f"field `{culprit(name, value)}` cannot be returned: {error}") from None


def scalar(name: str, value: Any) -> Value:
    """What a field holds for a value, or None if that is JSON."""
    if isinstance(value, str):
        return text(f"field `{name}`", value)
    if isinstance(value, BINARY):
        return bytes(value)
    if is_integer(value):
        return int(value)
    return float(value) if isinstance(value, float) else as_text(value)


def text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise Misfit(f"{what} must be text, not {type(value).__name__}")
    try:
        return value.encode().decode()
    except UnicodeEncodeError:
        raise Misfit(f"{what} cannot be returned: it has a lone surrogate, which UTF-8 cannot hold") from None


def is_integer(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and -(2**63) <= value < 2**63


def as_text(value: Any) -> str | None:
    """A date, time, decimal or UUID, in the form that Spout's JSON has for Avro's."""
    if isinstance(value, (datetime, time)):
        # RFC 3339 has no offset with seconds, which old dates have in most zones.
        if isinstance(value, datetime) and (value.utcoffset() or timedelta()) % timedelta(minutes=1):
            value = value.astimezone(UTC)
        written = value.isoformat(timespec="microseconds" if value.microsecond % 1000 else "milliseconds")
        return str(written).replace("+00:00", "Z")
    if isinstance(value, date):
        return value.isoformat()
    if is_a(value, "decimal", "Decimal"):
        if not value.is_finite() or abs(value.as_tuple().exponent) > MAX_EXPONENT:
            raise ValueError(f"a Decimal must be finite, with an exponent within {MAX_EXPONENT} of zero")
        return format(value, "f")
    return str(value) if is_a(value, "uuid", "UUID") else None


def is_a(value: object, module: str, name: str) -> bool:
    """`isinstance`, without importing a module that the plugin has no use for."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def in_json(value: Any) -> Any:
    """What stands in a document for a value that JSON has no type for."""
    if isinstance(value, BINARY):
        return b2a_base64(bytes(value), newline=False).decode()
    if isinstance(value, Mapping):
        return dict(value)
    if (written := as_text(value)) is None:
        raise TypeError(f"JSON has no {type(value).__name__}, so convert it to a dict, list, str or number")
    return written


def encode(value: Any) -> str:
    return dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False, default=in_json)


def culprit(name: str, value: Any) -> str:
    """The path to the part of a value that JSON cannot hold."""
    path, parents = [name], [value]
    while len(path) < MAX_PATH and isinstance(value, Mapping | list | tuple):
        members = value.items() if isinstance(value, Mapping) else enumerate(value)
        key, value = next(((key, member) for key, member in members if not fits(member)), (None, None))
        if value is not None:
            path.append(str(key))
        if any(value is parent for parent in parents):
            break
        parents.append(value)
    return ".".join(path)


def fits(value: Any) -> bool:
    try:
        encode(value)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return False
    return True
