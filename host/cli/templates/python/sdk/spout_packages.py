"""Finds the files that a plugin may need once it runs: the standard library, its own modules, and their packages."""

import ast
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec

# componentize-py shows each folder of its `-p` flags under its number, and then site-packages.
LIBRARY, PROJECT, SDK, ZONES = "/python", "/0", "/1", "/2"

UNUSABLE = re.compile(
    r"config-.*|ctypes|curses|ensurepip|idlelib|pydoc_data|site-packages|tkinter|turtle.*|venv|_pydecimal.py"
)
"""The parts of the standard library that need what a plugin lacks, or that nothing would load."""

UNREAD = re.compile(r"\..*|__pycache__|.*\.(c|cpp|dll|dylib|h|pxd|pyc|pyd|pyi|pyx|so|wasm)")
"""The files that no running Python reads."""


def needed() -> list[str]:
    """The modules and packages to pack, each a file or a folder. It imports those that the author's code names."""
    library = [f"{LIBRARY}/{name}" for name in os.listdir(LIBRARY) if not UNUSABLE.fullmatch(name)]
    own = own_modules()
    sites = [folder for folder in sys.path if folder[1:].isdigit() and folder not in (PROJECT, SDK, ZONES)]
    return [*library, *own, *(path for site in sites for path in installed(site))]


def walk(path: str) -> Iterator[str]:
    """The files at or under a path."""
    if UNREAD.fullmatch(os.path.basename(path)):
        return
    if os.path.isdir(path):
        for name in os.listdir(path):
            yield from walk(f"{path}/{name}")
    elif os.path.isfile(path):
        yield path


def find(folder: str, module: str) -> list[str]:
    """The file or folder of a module's top-level package, if Python would import that from `folder`."""
    with suppress(ImportError, ValueError):
        if spec := find_spec(module.partition(".")[0]):
            paths = spec.submodule_search_locations or [spec.origin or ""]
            return [path for path in paths if path.startswith(folder + "/")]
    return []


def loaded(folder: str) -> set[str]:
    """The top-level modules and packages that have been imported from a folder."""
    return {path for module in list(sys.modules) for path in find(folder, module)}


def own_modules() -> set[str]:
    """The project's modules that the plugin can reach. Its other files, such as samples and secrets, are left out."""
    found = loaded(PROJECT)
    unread = sorted(found)
    while unread:
        for file in walk(unread.pop()):
            for module, names in imports(file) if file.endswith(".py") else []:
                if paths := find(PROJECT, module):
                    unread += set(paths) - found
                    found.update(paths)
                else:
                    # A large import could take longer than a record may. One that fails will fail again if it is run.
                    with suppress(Exception):
                        __import__(module, fromlist=names)
    return found


def imports(file: str) -> Iterator[tuple[str, list[str]]]:
    """The modules that a file's import statements name, with the names that they take."""
    with open(file, "rb") as source:
        tree = ast.parse(source.read(), file)
    # An `if` at the top may guard what only a type checker or a script imports.
    for node in (node for top in tree.body if not isinstance(top, ast.If) for node in ast.walk(top)):
        if isinstance(node, ast.Import):
            yield from ((alias.name, []) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module, [alias.name for alias in node.names]


def installed(site: str) -> set[str]:
    """The packages that have been imported from site-packages, with all that their distributions hold and require."""
    distributions = {plain(name): f"{site}/{name}" for name in os.listdir(site) if name.endswith(".dist-info")}
    contents = {name: content(site, folder) for name, folder in distributions.items()}
    found = loaded(site)
    # `zoneinfo` imports tzdata when it is first asked for a zone.
    wanted = ["tzdata", *(name for name, paths in contents.items() if paths & found)]
    while wanted:
        if (name := wanted.pop()) in contents:
            found |= contents.pop(name)
            wanted += requirements(distributions[name])
    return found


def content(site: str, distribution: str) -> set[str]:
    tops = {re.split("[/,]", line)[0] for line in lines(f"{distribution}/RECORD")}
    return {f"{site}/{top}" for top in tops if top.removesuffix(".py").isidentifier()} | {distribution}


def requirements(distribution: str) -> list[str]:
    required = (re.match(r"Requires-Dist: *([\w.-]+)(.*)", line) for line in lines(f"{distribution}/METADATA"))
    return [plain(found[1].replace("-", "_")) for found in required if found and "extra" not in found[2]]


def plain(name: str) -> str:
    """A distribution's name, with no version, in one of its spellings."""
    return re.sub(r"[_.]+", "_", name.partition("-")[0]).lower()


def lines(path: str) -> list[str]:
    with suppress(FileNotFoundError), open(path, encoding="utf-8", errors="replace") as file:
        return file.readlines()
    return []
