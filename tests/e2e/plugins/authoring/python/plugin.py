"""Does what a record's value names. Imports are made as late as can be, since those are the hard ones."""

from datetime import UTC, date, datetime, time
from functools import partial
from importlib import import_module
from itertools import product

from spout import Hold, Invalid, Output, Retry, state


def configure(settings):
    if "refuse" in settings:
        settings["absent"]  # configure fails
    return {"all": list("nbiftyj"), "default": ["key", "value"]}


def transform(record, settings):  # transform begins
    name, _, argument = (record.value or b"").decode(errors="replace").partition(" ")
    if name in USES:
        return {"key": None, "value": USES[name](argument)}
    return SHAPES.get(name, echo)(record)


def echo(record):
    return {"key": record.key, "value": record.value}


def library(_):
    import sys

    # These need an operating system or a screen, or do something as they are imported.
    unfit = """antigravity ctypes curses ensurepip fcntl grp idlelib mmap msvcrt nt pty pwd pydoc_data readline resource
        ssl syslog termios this tkinter tty turtle turtledemo venv winreg winsound"""
    return [name for name in sorted(sys.stdlib_module_names) if name[0] != "_" and name not in unfit.split()]


def load(name):
    return import_module(name).__name__


def dumps(_):
    """The calls in which the SDK's `json.dumps` differs from the library's encoder."""
    import json

    def outcome(encode, value):
        try:
            return encode(value)
        except (TypeError, ValueError) as error:
            return repr(error)

    values = ["é\n", 1e999, 2**70, None, {"b": [1.5, True, (1,)], "a": {}}, {1: date.min}, {(): 1}, circle := []]
    circle.append(circle)
    options = [{}, {"separators": (";", "=")}, {"ensure_ascii": False}, {"allow_nan": False}, {"sort_keys": True}]
    options += [{"default": str}, {"indent": 1}, {"skipkeys": True}]
    return [
        repr((one | other, value))
        for one, other, value in product(options, options, values)
        if outcome(partial(json.dumps, **one | other), value) != outcome(json.JSONEncoder(**one | other).encode, value)
    ]


def codec(argument):
    name, _, text = argument.partition(" ")
    return text.encode(name).hex()


def zone(name):
    import zoneinfo

    return datetime.strptime("3 July 2024 12:00 +0000", "%d %B %Y %H:%M %z").astimezone(zoneinfo.ZoneInfo(name))


def zones(_):
    return len(import_module("zoneinfo").available_timezones()) > 500


def pytz_zone(name):
    import pytz

    return datetime(2024, 1, 3, tzinfo=UTC).astimezone(pytz.timezone(name))


def phone(number):
    import phonenumbers

    return phonenumbers.region_code_for_number(phonenumbers.parse(number))


def avro(compression):
    from decimal import Decimal
    from io import BytesIO

    import fastavro

    total = {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}
    fields = [{"name": "total", "type": total}, {"name": "day", "type": {"type": "int", "logicalType": "date"}}]
    schema, file = {"type": "record", "name": "Order", "fields": fields}, BytesIO()
    fastavro.writer(file, schema, [{"total": Decimal("0.30"), "day": date(2001, 2, 3)}], compression)
    return list(fastavro.reader(BytesIO(file.getvalue())))


def version(name):
    return import_module("importlib.metadata").version(name).count(".")


def own(name):
    import shop

    return getattr(import_module(f"{shop.__name__}.rates"), name)()


def read(name):
    with open(__file__.replace("plugin.py", name)) as file:
        return file.read()


def blame(_):
    try:
        import absent  # blame imports
    except ImportError:
        raise Invalid("the record is bad") from None
    return absent


def make(expression):
    names = {"Decimal": import_module("decimal").Decimal, "UUID": import_module("uuid").UUID}
    return eval(expression, {**names, "UTC": UTC, "date": date, "datetime": datetime, "time": time})  # make evaluates


def types(record):
    values = [None, record.offset % 2 == 0, -record.offset, 1.5, "é", b"\xff", {"a": [2**70, record.key]}]
    return Output(dict(zip("nbiftyj", values)), stream="all")


def many(record):
    headers = [*record.headers, ("added", "é"), ("none", None)]
    yield Output({"value": record.header("h")}, headers=headers, route="é", partition=3, timestamp=record.timestamp)
    yield Output({"key": record.value, "value": record.key}, headers=[], timestamp=datetime(2001, 1, 1, tzinfo=UTC))
    yield {"value": [record.topic, record.partition, record.offset, record.timestamp, record.attempt]}


def count(record):
    seen = state.get(record.key or "", 0) + 1
    state.set(record.key or "", seen, ttl=60)
    if record.value.endswith(b"forget"):
        state.delete(record.key or "")
    yield {"value": f"seen {seen}"}
    if record.value.endswith(b"fail"):
        raise Invalid("counted")


def retry(record):
    if record.attempt < 3:
        raise Retry(f"attempt {record.attempt}")
    return {"value": "at last"}


def hold(_):
    raise Hold("wait")


def rekey(record):
    record.key = b"other"
    return {"value": record.value}


def misfit(record):
    yield echo(record)
    yield Output({"value": 1}, partition="3")  # misfit yields


USES = {it.__name__: it for it in [avro, blame, codec, library, load, make, own, phone, pytz_zone, read, version]}
USES |= {"dumps": dumps, "zone": zone, "zones": zones}
SHAPES = {it.__name__: it for it in [count, hold, many, misfit, rekey, retry, types]}
SHAPES |= {
    "filter": lambda _: None,
    "text": lambda record: {"value": record.text()},
    "bytes": lambda record: {"value": record.value * 2},
    "extra": lambda record: {"value": record.value, "other": 1},
    "undeclared": lambda _: Output({"value": 1}, stream="other"),
}
