"""Checks what `transform` returns against the declared streams. Both of a transformer's exports use it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from spout import Invalid, Output, Record, Result
from spout_errors import place
from spout_values import BINARY, Misfit, Value, field_value, is_integer, text

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

streams = {"default": ["key", "value"]}
"""Each stream's fields, in the order of their declaration."""


@dataclass(slots=True)
class Tuple:
    """A tuple that the host will accept."""

    stream: str
    values: list[Value]
    headers: list[tuple[str, bytes | None]] | None = None
    route: str | None = None
    partition: int | None = None
    timestamp: int | None = None


def tuples(result: Result, record: Record, transform: Callable[..., Result]) -> list[Tuple]:
    """The tuples of a result. A misfit names the line that yielded it, or else the first line of `transform`."""
    if result is None:
        return []
    is_one = isinstance(result, (dict, Output, str, bytes, Mapping)) or not isinstance(result, Iterable)
    items: Any = [result] if is_one else result
    try:
        return [checked(item, record) for item in items]
    except Misfit as misfit:
        if frame := getattr(result, "gi_frame", None):
            where = place(frame.f_code.co_filename, frame.f_lineno)
        else:
            code = getattr(transform, "__code__", None)
            where = place(code.co_filename, code.co_firstlineno) if code else ""
        raise Invalid(f"{misfit}{where}") from None


def checked(item: Any, record: Record) -> Tuple:
    if not isinstance(item, Output):
        return Tuple("default", values("default", item, record))
    return Tuple(
        item.stream,
        values(text("`stream`", item.stream), item.fields, record),
        None if item.headers is None else headers(item.headers),
        None if item.route is None else text("`route`", item.route),
        integer("partition", item.partition),
        integer("timestamp", millis(item.timestamp)),
    )


def values(stream: str, fields: Any, record: Record) -> list[Value]:
    names = streams.get(stream)
    if names is None:
        raise Misfit(f"stream `{stream}` was not declared: return it from `configure`")
    if isinstance(fields, (dict, Mapping)):
        found = [field_value(name, fields.get(name, record.key)) for name in names if name in fields or name == "key"]
        if len(found) == len(names) == len(fields) + ("key" in names and "key" not in fields):
            return found
    raise Misfit(f"a tuple on stream `{stream}` must be a dict with the fields {', '.join(names)}")


def headers(given: Any) -> list[tuple[str, bytes | None]]:
    pairs = given.items() if isinstance(given, Mapping) else given
    return [header(pair) for pair in (pairs if isinstance(pairs, Iterable) else [pairs])]


def header(pair: Any) -> tuple[str, bytes | None]:
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise Misfit("`headers` must be pairs of a name and a value")
    name, value = text("a header's name", pair[0]), pair[1]
    if value is None:
        return name, None
    if isinstance(value, BINARY):
        return name, bytes(value)
    return name, text(f"header `{name}`", value).encode()


def millis(timestamp: Any) -> Any:
    if not isinstance(timestamp, datetime):
        return timestamp
    if timestamp.utcoffset() is None:
        raise Misfit("`timestamp` is a datetime with no time zone")
    return (timestamp - EPOCH) // timedelta(milliseconds=1)


def integer(name: str, value: Any) -> int | None:
    if value is not None and not is_integer(value):
        raise Misfit(f"`{name}` must be an integer of 64 bits")
    return None if value is None else int(value)
