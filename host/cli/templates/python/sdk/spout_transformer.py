"""Exports `transform`, and `configure` if there is one, from plugin.py."""

from collections.abc import Mapping
from typing import Any

import plugin
from componentize_py_types import Err
from spout import Fields, Hold, Invalid, Output, Record, Result, Retry, Settings, state
from spout_wire import describe, plain, wired
from wit_world import exports
from wit_world.imports import store, types

# Looked up now, so that a plugin without it fails to build.
transform = plugin.transform
state.store = store
settings: Settings = {}
streams = {"default": ["key", "value"]}


class RecordTransformer(exports.RecordTransformer):
    def configure(self, given: list[tuple[str, types.FieldValue]]) -> list[types.OutputStream]:
        try:
            settings.update(plain(given))
            if declared := getattr(plugin, "configure", lambda _: None)(settings):
                streams.clear()
                streams.update({name: list(fields) for name, fields in declared.items()})
        except Exception as error:
            raise Err(describe(error)) from error
        return [types.OutputStream(name, fields) for name, fields in streams.items()]

    def transform(self, given: types.ConsumerRecord) -> list[types.OutputTuple]:
        headers = [(header.name, header.value) for header in given.headers]
        attempt = plain(given.attributes).get("spout.attempt", 1)
        record = Record(
            given.value, given.key, headers, given.topic, given.partition, given.offset, given.timestamp, attempt
        )
        try:
            return [wired_tuple(output, record) for output in outputs(transform(record, settings))]
        except MemoryError:
            raise  # A trap gets a fresh instance, so a leak costs no record.
        except Retry as error:
            raise Err(types.TransformError_Retry(describe(error))) from error
        except Hold as error:
            raise Err(types.TransformError_Hold(describe(error))) from error
        except Exception as error:
            raise Err(types.TransformError_Invalid(describe(error))) from error


def outputs(result: Result) -> list[Output]:
    if result is None:
        return []
    is_one = isinstance(result, Mapping | Output | str | bytes)
    items: Any = [result] if is_one else result
    return [item if isinstance(item, Output) else Output(item) for item in items]


def wired_tuple(output: Output, record: Record) -> types.OutputTuple:
    headers = None
    if output.headers is not None:
        headers = [types.Header(name, it.encode() if isinstance(it, str) else it) for name, it in output.headers]
    hints = [("route", output.route), ("partition", output.partition), ("timestamp", output.timestamp)]
    attributes = [(name, wired(hint)) for name, hint in hints if hint is not None]
    return types.OutputTuple(output.stream, values(output.stream, output.fields, record), headers, attributes)


def values(stream: str, fields: Fields, record: Record) -> list[types.FieldValue]:
    names = streams.get(stream)
    if names is None:
        raise Invalid(f"stream `{stream}` was not declared: return it from `configure`")
    if not isinstance(fields, Mapping) or fields.keys() - names or set(names) - fields.keys() - {"key"}:
        raise Invalid(f"a tuple on stream `{stream}` must be a dict with the fields {', '.join(names)}")
    return [wired(fields.get(name, record.key)) for name in names]
