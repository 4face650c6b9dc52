"""Writes JSON as `json.dumps` does, in half the time.

Most plugins write a small document for each record. `json.dumps` spends as long on its way to its native encoder as
that then takes, so this goes straight there.
"""

import json
from _json import make_encoder
from collections.abc import Callable
from json.encoder import encode_basestring, encode_basestring_ascii
from typing import Any

library_dumps = json.dumps
refuse = json.JSONEncoder().default


def dumps(
    obj: Any,
    *,
    ensure_ascii: bool = True,
    allow_nan: bool = True,
    separators: tuple[str, str] | None = None,
    default: Callable[[Any], Any] | None = None,
    sort_keys: bool = False,
    **others: Any,
) -> str:
    if others:
        usual: dict[str, Any] = {"ensure_ascii": ensure_ascii, "allow_nan": allow_nan, "sort_keys": sort_keys}
        return library_dumps(obj, separators=separators, default=default, **(usual | others))
    comma, colon = (", ", ": ") if separators is None else separators
    escape = encode_basestring_ascii if ensure_ascii else encode_basestring
    return "".join(make_encoder({}, default or refuse, escape, None, colon, comma, sort_keys, False, allow_nan)(obj, 0))
