"""Imports plugin.py as the plugin is built. The built plugin is a picture of Python's memory after that."""

import gc
import json
import os
import sys
from importlib import import_module
from types import ModuleType

import spout_compression
import spout_files
import spout_json
from spout_packages import ZONES, needed, walk


def load_plugin(function: str) -> ModuleType:
    """The author's module, which must have `function`, with all that it may import or read later."""
    if sys.platform != "wasi":
        return import_module("plugin")
    spout_files.mount()
    spout_compression.install()
    json.dumps = spout_json.dumps
    zones = use_time_zones()
    # Unlike `import_module`, this adds no frame to a traceback.
    plugin = __import__("plugin")
    if not callable(getattr(plugin, function, None)):
        raise TypeError(f"plugin.py must have a function `{function}`")
    # So many plugins parse dates that no instance should have to compile this for itself.
    import_module("_strptime")
    # This polls as it is imported, which a running plugin may not.
    import_module("selectors")
    packages = [*needed(), *zones]
    spout_files.whole_folders.update(packages)
    for file in sorted({file for path in packages for file in walk(path)}):
        spout_files.pack(file)
    # The collector would otherwise visit all that is loaded, which makes each instance copy the pages that they share.
    gc.collect()
    gc.freeze()
    return plugin


def use_time_zones() -> list[str]:
    """Points `zoneinfo` at the zones that `spout plugin build` brings, unless the package tzdata is installed."""
    has_tzdata = any(os.path.isdir(f"{folder}/tzdata") for folder in sys.path)
    zones = [] if has_tzdata else [f"{ZONES}/zoneinfo"]
    os.environ["PYTHONTZPATH"] = "".join(zones)
    import_module("zoneinfo")
    return zones
