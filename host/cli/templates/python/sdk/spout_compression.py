"""Stands in for the native halves of `bz2` and `lzma`, which this Python lacks.

Packages such as fastavro import both whether or not they use them. With these, only a use fails.
"""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

FORMAT_RAW = 3


class LZMAError(Exception):
    """The data is not LZMA's."""


def install() -> None:
    bz2 = {"BZ2Compressor": lacking("bz2"), "BZ2Decompressor": decompressor("bz2", (b"BZh",), OSError)}
    lzma = {
        "LZMACompressor": lacking("lzma"),
        "LZMADecompressor": decompressor("lzma", (b"\xfd7zXZ", b"\x5d\0\0"), LZMAError),
        "LZMAError": LZMAError,
        "_encode_filter_properties": lacking("lzma"),
        "_decode_filter_properties": lacking("lzma"),
        "is_check_supported": lambda _: False,
        "FORMAT_AUTO": 0,
        "FORMAT_XZ": 1,
        "FORMAT_ALONE": 2,
        "FORMAT_RAW": FORMAT_RAW,
    }
    for name, members in ("_bz2", bz2), ("_lzma", lzma):
        if name not in sys.builtin_module_names:
            sys.modules[name] = ModuleType(name)
            vars(sys.modules[name]).update(members)


def lacking(module: str) -> Callable[..., NoReturn]:
    def fail(*_: Any, **__: Any) -> NoReturn:
        raise ImportError(f"a plugin's Python has no {module} compression")

    return fail


def decompressor(module: str, starts: tuple[bytes, ...], wrong_format: type[Exception]) -> type:
    class Decompressor:
        eof = False
        needs_input = True

        def __init__(self, format: int = 0, *_: Any, **__: Any) -> None:
            self.is_raw = format == FORMAT_RAW

        def decompress(self, data: bytes, max_length: int = -1) -> NoReturn:
            # Data of another format fails as it would anywhere. That is how `tarfile` tells formats apart.
            if not self.is_raw and not bytes(data[:6]).startswith(starts):
                raise wrong_format(f"the data is not {module}'s")
            lacking(module)()

    return Decompressor
