"""Exports `provide` from plugin.py."""

from componentize_py_types import Err
from plugin import provide
from spout_wire import describe, plain
from wit_world import exports
from wit_world.exports.pattern_provider import TopicPattern
from wit_world.imports import types


class PatternProvider(exports.PatternProvider):
    def create(self, settings: list[tuple[str, types.FieldValue]], topics: list[str]) -> TopicPattern:
        try:
            pattern = provide(topics, plain(settings))
            return TopicPattern(pattern, None) if isinstance(pattern, str) else TopicPattern(*pattern)
        except Exception as error:
            raise Err(describe(error)) from error
