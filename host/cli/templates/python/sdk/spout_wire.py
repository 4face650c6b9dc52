"""Converts between plain values and those of wit/plugin.wit."""

import json
from typing import Any

from spout_values import Json, Value
from wit_world.imports import types


def plain(named: list[tuple[str, types.FieldValue]]) -> dict[str, Any]:
    """Settings or attributes as a dict."""
    return {
        name: json.loads(value.value) if isinstance(value, types.FieldValue_Json) else getattr(value, "value", None)
        for name, value in named
    }


def wired(value: Value) -> types.FieldValue:
    """A checked value as a field."""
    if value is None:
        return types.FieldValue_Null()
    if isinstance(value, bytes):
        return types.FieldValue_Bytes(value)
    if isinstance(value, str):
        return types.FieldValue_Text(value)
    if isinstance(value, Json):
        return types.FieldValue_Json(value.text)
    if isinstance(value, bool):
        return types.FieldValue_Boolean(value)
    return types.FieldValue_Integer(value) if isinstance(value, int) else types.FieldValue_Float(value)
