"""A bolt that appends each tuple's values to the file that its configuration names, and acks it."""

import json
import os
import sys
from typing import Any


def receive() -> Any:
    lines = []
    for line in sys.stdin:
        if line == "end\n":
            return json.loads("".join(lines))
        lines.append(line)
    sys.exit()


def send(message: dict[str, Any]) -> None:
    print(json.dumps(message), "end", sep="\n", flush=True)


output = receive()["conf"]["output.file"]
send({"pid": os.getpid()})
while True:
    message = receive()
    if message["stream"] == "__heartbeat":
        send({"command": "sync"})
        continue
    if message["stream"] != "__tick":
        with open(output, "a") as file:
            print(json.dumps(message["tuple"]), file=file)
    send({"command": "ack", "id": message["id"]})
