"""Keeps the orders whose total is at least the setting `minimum`."""

from spout import Invalid, Record, Result, Settings


def transform(record: Record, settings: Settings) -> Result:
    """Return a dict of fields, a list of them, or None to filter the record out."""
    # A record with no value is a tombstone, which passes.
    if record.value is not None:
        total = record.json().get("total")
        if not isinstance(total, int | float):
            raise Invalid("the order has no numeric total")
        if total < float(settings.get("minimum", 100)):
            return None
    return {"key": record.key, "value": record.value}
