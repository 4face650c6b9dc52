"""Bolts written with pystorm, as its users write them. Usage: bolts.py CLASS. A tuple's value says what to do."""

import os
import subprocess
import sys
import time
from pathlib import Path

from pystorm import BatchingBolt, Bolt


def misbehave(value):
    if value == "raise":
        raise ValueError("cannot handle this one")
    if value == "crash":
        os._exit(3)
    if value == "hang":
        time.sleep(120)


class Shout(Bolt):
    def initialize(self, conf, context):
        self.seen = set()

    def process(self, tup):
        value = tup.values.value
        misbehave(value)
        is_new = value not in self.seen
        self.seen.add(value)
        if value == "fail" or (value == "fail once" and is_new):
            self.fail(tup)
        elif value == "unwritable":
            self.emit([b"\xff"])
        else:
            if value == "print":
                print("a line")
                print("half a line", end="")
                print("on stderr", file=sys.stderr)
            self.emit([value.upper()], need_task_ids=value == "task ids")


class Batches(BatchingBolt):
    ticks_between_batches = 0

    def process_batch(self, key, tups):
        values = [tup.values.value for tup in tups]
        for value in values:
            misbehave(value)
        self.emit(values, stream="batches")


class Echo(Bolt):
    """On each tick, emits a setting, the tick's period and the values of each tuple that it holds."""

    auto_ack = False

    def initialize(self, conf, context):
        self.held = []

    def process(self, tup):
        self.held.append(tup)

    def process_tick(self, tick):
        for tup in self.held:
            self.emit([self.storm_conf["greeting"], tick.values[0], list(tup.values)], anchors=[tup])
            self.ack(tup)
        self.held = []


class Forgetful(Bolt):
    auto_ack = False

    def process(self, tup):
        if tup.values.value != "ignore":
            self.ack(tup)


class Fragile(Shout):
    """Cannot set itself up while there is a file named `broken`."""

    def initialize(self, conf, context):
        super().initialize(conf, context)
        if Path("broken").exists():
            raise RuntimeError("the database is away")


class Slow(Bolt):
    """Starts a helper, and then holds each tuple until there is a file named `go`."""

    def process(self, tup):
        helper = subprocess.Popen(["sleep", "120"])
        self.emit([os.getpid(), helper.pid])
        deadline = time.monotonic() + 120
        while not Path("go").exists() and time.monotonic() < deadline:
            time.sleep(0.02)


globals()[sys.argv[1]]().run()
