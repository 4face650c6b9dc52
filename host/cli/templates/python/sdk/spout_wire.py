"""Converts between plain values and those of wit/plugin.wit."""

import json
from typing import Any

from spout import Hold, Invalid, Retry
from wit_world.imports import types


def plain(named: list[tuple[str, types.FieldValue]]) -> dict[str, Any]:
    """Settings or attributes as a dict."""
    return {
        name: json.loads(value.value) if isinstance(value, types.FieldValue_Json) else getattr(value, "value", None)
        for name, value in named
    }


def wired(value: Any) -> types.FieldValue:
    """A plain value as a field."""
    if isinstance(value, bytes | bytearray | memoryview):
        return types.FieldValue_Bytes(bytes(value))
    if value is None:
        return types.FieldValue_Null()
    if isinstance(value, str):
        value.encode()  # Raises at a lone surrogate, which would trap on its way out.
        return types.FieldValue_Text(value)
    if isinstance(value, bool):
        return types.FieldValue_Boolean(value)
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return types.FieldValue_Integer(value)
    if isinstance(value, float):
        return types.FieldValue_Float(value)
    document = json.dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    return types.FieldValue_Json(encodable(document))


def describe(error: Exception) -> str:
    """An exception's message. One that the plugin did not mean also gets its type, notes and line."""
    if isinstance(error, Invalid | Retry | Hold):
        return encodable(str(error))
    place, trace = "", error.__traceback__
    while trace:
        if trace.tb_frame.f_globals.get("__name__") == "plugin":
            place = f" (plugin.py, line {trace.tb_lineno})"
        trace = trace.tb_next
    notes = "".join(f": {note}" for note in getattr(error, "__notes__", []))
    return encodable(f"{type(error).__name__}: {error}{notes}{place}")


def encodable(text: str) -> str:
    """Escapes lone surrogates, as JSON does."""
    return text.encode(errors="backslashreplace").decode()
