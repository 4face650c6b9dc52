"""A module of the author's own package, which only a running plugin imports."""

import pkgutil
from importlib import resources
from pathlib import Path

HERE = Path(__file__).parent


def data():
    by_resources = resources.files("shop").joinpath("rates.csv").read_text()
    listed = [path.name for path in HERE.glob("*.csv")]
    return [by_resources, pkgutil.get_data("shop", "rates.csv").decode(), (HERE / "rates.csv").read_text(), listed]


def unknown():
    return (HERE / "unknown.csv").read_text()


def divide():
    return 1 / 0  # divide fails
