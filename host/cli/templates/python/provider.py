"""Chooses the topics of one region, such as `eu.orders`."""

from spout import Pattern, Settings


def provide(topics: list[str], settings: Settings) -> Pattern:
    """Return a regular expression, or a pair of them: to include and to exclude."""
    region = settings.get("region", "eu")
    return rf"{region}\..*"
