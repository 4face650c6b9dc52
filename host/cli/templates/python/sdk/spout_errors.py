"""Says what went wrong in a plugin, where, and whose fault it is."""

import errno
from traceback import walk_tb
from typing import Literal

from spout import Hold, Invalid, Retry
from spout_files import files, is_left_out
from spout_packages import PROJECT

MAX_MESSAGE_BYTES = 700
"""The host cuts an error at 1 KiB, which must leave room for its place."""

Kind = Literal["invalid", "retry", "hold"]


def refusal(error: BaseException) -> tuple[Kind, str]:
    """What an exception means for its record, and why."""
    if isinstance(error, MemoryError):
        raise error  # A trap gets a fresh instance, so a leak costs no record.
    if isinstance(error, Hold):
        return "hold", describe(error)
    for cause in causes(error):
        if remedy := lack(cause):
            return "hold", f"{describe(cause)}: {remedy}"
    return "retry" if isinstance(error, Retry) else "invalid", describe(error)


def causes(error: BaseException | None) -> list[BaseException]:
    """An exception and those that it stands for. `except Exception: raise Invalid` must not blame the record."""
    found: list[BaseException] = []
    while error is not None and error not in found:
        found.append(error)
        error = error.__cause__ or (error.__context__ if isinstance(error, Invalid | Retry) else None)
    return found


def lack(error: BaseException) -> str | None:
    """What to do, if the exception shows that the plugin lacks a part, which no record can be blamed for."""
    if isinstance(error, ModuleNotFoundError):
        return "install it if it is pure Python, import it at the top of plugin.py, and build again"
    if isinstance(error, OSError) and error.errno in (errno.ENOENT, errno.EROFS) and is_left_out(error.filename):
        return "a plugin has only its packages' files, so read others at the top of plugin.py, or pass them in `files`"
    running = (frame.f_code for frame, _ in walk_tb(error.__traceback__))
    was_importing = any(code.co_name == "<module>" and code.co_filename in files for code in running)
    if isinstance(error, ImportError) or was_importing or isinstance(error, SyntaxError) and error.filename in files:
        return "the plugin cannot load a part of itself"
    return None


def describe(error: BaseException) -> str:
    """An exception's message. One that the plugin did not mean also gets its type, notes and line."""
    if isinstance(error, Invalid | Retry | Hold):
        return encodable(str(error))
    notes = "".join(f": {note}" for note in getattr(error, "__notes__", []))
    message = encodable(f"{type(error).__name__}: {error}{notes}").encode()
    cut = message[:MAX_MESSAGE_BYTES].decode(errors="ignore") + ("…" if len(message) > MAX_MESSAGE_BYTES else "")
    places = [place(frame.f_code.co_filename, line) for frame, line in walk_tb(error.__traceback__)]
    return cut + next(filter(None, reversed(places)), "")


def place(file: str, line: int | None) -> str:
    """Words to end a message with, if the file is the author's."""
    return f" ({file.removeprefix(PROJECT + '/')}, line {line})" if file.startswith(PROJECT + "/") else ""


def encodable(text: str) -> str:
    """Escapes lone surrogates, as JSON does."""
    return text.encode(errors="backslashreplace").decode()
