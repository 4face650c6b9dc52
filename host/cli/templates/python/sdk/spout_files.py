"""The files that a plugin carries. It has no file system, so Python's calls that read one are answered from memory."""

import errno
import io
import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Self

MAX_BYTES = 64 << 20
"""The most that the files may take, compressed. They are part of every instance's memory."""

files: dict[str, tuple[int, bytes]] = {}
"""Each file's size and compressed content, by its path."""
folders: dict[str, set[str]] = {}
"""The names in each folder."""
whole_folders: set[str] = set()
"""The packages that were packed, with nothing that they could read left out."""
packed_bytes = 0


def pack(path: str) -> None:
    """Keeps a file, under the path that it has while the plugin is built."""
    global packed_bytes
    with open(path, "rb") as file:
        content = file.read()
    files[path] = len(content), zlib.compress(content, 4)
    packed_bytes += len(files[path][1])
    if packed_bytes > MAX_BYTES:
        raise ValueError(f"the plugin's packages are over {MAX_BYTES >> 20} MiB, compressed, at {path}: import fewer")
    while path != "/":
        path, name = os.path.split(path)
        folders.setdefault(path, set()).add(name)


def is_left_out(path: object) -> bool:
    """Whether a missing file may exist where the plugin was built, so that only the plugin lacks it."""
    return not any(normal(path).startswith(folder + "/") for folder in whole_folders)


def mount() -> None:
    """Replaces the functions that read files, in every module that has taken one. Other paths still go to them."""
    readers: dict[Any, Callable[..., Any]] = {
        open: open_file,
        io.open_code: partial(open_file, mode="rb"),
        os.stat: describe,
        os.lstat: describe,
        os.access: lambda path, mode, **_: not mode & os.W_OK,
        os.listdir: list_folder,
        os.scandir: Entries,
    }
    # Like the built-in functions, these must not become methods of a class that holds one.
    replacements = {id(real): staticmethod(partial(read, real, reader)) for real, reader in readers.items()}
    for module in list(sys.modules.values()):
        names = getattr(module, "__dict__", {})
        for name, value in list(names.items()):
            if id(value) in replacements:
                names[name] = replacements[id(value)]


def read(real: Callable[..., Any], reader: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    if not arguments and (name := options.pop("file", None) or options.pop("path", None)):
        arguments = (name,)
    path = normal(arguments[0]) if arguments else ""
    if path in files or path in folders:
        return reader(path, *arguments[1:], **options)
    return real(*arguments, **options)


def normal(path: object) -> str:
    return os.path.normpath(os.fsdecode(path)) if isinstance(path, str | bytes | os.PathLike) else ""


def refusal(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


def open_file(
    path: str,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    *_: Any,
    **__: Any,
) -> io.BytesIO | io.TextIOWrapper:
    if path in folders:
        raise refusal(errno.EISDIR, path)
    if set(mode) & set("wax+"):
        raise refusal(errno.EROFS, path)
    content = io.BytesIO(zlib.decompress(files[path][1]))
    content.name = path
    return content if "b" in mode else io.TextIOWrapper(content, encoding, errors, newline)


def describe(path: str, **_: Any) -> os.stat_result:
    mode, size = (stat.S_IFREG | 0o444, files[path][0]) if path in files else (stat.S_IFDIR | 0o555, 0)
    return os.stat_result((mode, zlib.crc32(os.fsencode(path)), 0, 1, 0, 0, size, 0, 0, 0))


def list_folder(path: str) -> list[str]:
    if path in files:
        raise refusal(errno.ENOTDIR, path)
    return sorted(folders[path])


class Entry(Path):
    """Stands in for `os.DirEntry`, nearly all of whose methods a path has."""

    @property
    def path(self) -> str:
        return str(self)


class Entries:
    """Stands in for what `os.scandir` returns."""

    def __init__(self, path: str) -> None:
        self.entries = iter([Entry(path, name) for name in list_folder(path)])

    def __iter__(self) -> Iterator[Entry]:
        return self

    def __next__(self) -> Entry:
        return next(self.entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def close(self) -> None:
        pass
