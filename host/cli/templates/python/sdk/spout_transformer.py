"""Exports `transform`, and `configure` if there is one, from plugin.py."""

from componentize_py_types import Err
from spout import Record, Settings, state
from spout_errors import describe, refusal
from spout_loader import load_plugin
from spout_packed import LAYOUT_VERSION, answer_batch, store
from spout_tuples import Tuple, streams, tuples
from spout_wire import plain, wired
from wit_world import exports
from wit_world.imports import types

ERRORS = {
    "invalid": types.TransformError_Invalid,
    "retry": types.TransformError_Retry,
    "hold": types.TransformError_Hold,
}

plugin = load_plugin("transform")
state.store = store
settings: Settings = {}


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
            return [wired_tuple(it) for it in tuples(plugin.transform(record, settings), record, plugin.transform)]
        except BaseException as error:
            why, message = refusal(error)
            raise Err(ERRORS[why](message)) from error


class PackedTransformer(exports.PackedTransformer):
    def layout_version(self) -> int:
        return LAYOUT_VERSION

    def transform_batch(self, batch: bytes) -> bytes:
        return answer_batch(batch, plugin.transform, settings)


def wired_tuple(each: Tuple) -> types.OutputTuple:
    headers = None if each.headers is None else [types.Header(*header) for header in each.headers]
    hints = [("route", each.route), ("partition", each.partition), ("timestamp", each.timestamp)]
    attributes = [(name, wired(hint)) for name, hint in hints if hint is not None]
    return types.OutputTuple(each.stream, [wired(value) for value in each.values], headers, attributes)
