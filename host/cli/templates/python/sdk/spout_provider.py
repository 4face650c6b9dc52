"""Exports `provide` from plugin.py."""

from componentize_py_types import Err
from spout_errors import describe
from spout_loader import load_plugin
from spout_wire import plain
from wit_world import exports
from wit_world.exports.pattern_provider import TopicPattern
from wit_world.imports import types

plugin = load_plugin("provide")


class PatternProvider(exports.PatternProvider):
    def create(self, settings: list[tuple[str, types.FieldValue]], topics: list[str]) -> TopicPattern:
        try:
            pattern = plugin.provide(topics, plain(settings))
            return TopicPattern(pattern, None) if isinstance(pattern, str) else TopicPattern(*pattern)
        except Exception as error:
            raise Err(describe(error)) from error
