"""The redact plugin's job, as a Python author would do it."""

import json
from typing import Any

from spout import Record, Result, Settings


def transform(record: Record, settings: Settings) -> Result:
    value = None if record.value is None else json.dumps(mask(record.json()), separators=(",", ":"))
    return {"key": record.key, "value": value}


def mask(node: Any) -> Any:
    if isinstance(node, dict):
        return {name: "***" if name == "email" else mask(child) for name, child in node.items()}
    return [mask(child) for child in node] if isinstance(node, list) else node
