"""Bolts written with Storm's own storm.py, which take a tick for a tuple. Usage: plain.py CLASS."""

import sys
from typing import Any

import storm


class Forwards(storm.BasicBolt):
    def process(self, tup: Any) -> None:
        storm.emit(tup.values[-1:])


class Raises(storm.BasicBolt):
    def process(self, tup: Any) -> None:
        storm.emit([tup.values[1]])


class Dies(storm.Bolt):
    def process(self, tup: Any) -> None:
        storm.emit([tup.values[1]], anchors=[tup])
        storm.ack(tup)


class Waits(storm.Bolt):
    """Holds its first tuple for three heartbeats, and dies if anything else comes meanwhile."""

    def initialize(self, conf: dict[str, Any], context: Any) -> None:
        assert "topology.tick.tuple.freq.secs" not in conf

    def process(self, tup: Any) -> None:
        for _ in range(3):
            assert storm.readTuple().is_heartbeat_tuple()
            storm.sync()
        storm.emit([tup.values[1]], anchors=[tup])
        storm.ack(tup)


globals()[sys.argv[1]]().run()
