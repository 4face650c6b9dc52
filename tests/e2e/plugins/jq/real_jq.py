"""Runs the program in the first argument through the real jq, on each line of the second, and prints the outputs."""

import json
import sys

import jq  # type: ignore[import-not-found, unused-ignore]

print(json.dumps(jq.compile(sys.argv[1]).input_text(sys.argv[2]).all()))
