"""The scales, currencies and units that a figure can have."""

from typing import NamedTuple


class FigureUnit(NamedTuple):
    """Units of one `kind` convert by their `size`. Each currency is a kind."""

    kind: str
    size: float = 1.0


def _each(table: dict[str, float]) -> dict[str, float]:
    return {name: size for names, size in table.items() for name in names.split()}


SCALES = _each(
    {"hundred": 1e2, "thousand thousands tausend": 1e3, "lakh": 1e5, "crore": 1e7}
    | {"million millions millionen millones mio mn": 1e6, "trillion tn": 1e12}
    | {"billion billions milliard milliards milliarden mrd bn": 1e9}
)
# These are scales only in an amount of money: "$5m", but not "5 m".
SHORT_SCALES = _each({"k": 1e3, "m mm": 1e6, "b": 1e9})

DAY = 86_400.0
_MEASURES: dict[str, dict[str, float]] = {
    "percent": {"% percent per-cent percentage-point pp": 1, "bp bps basis-point": 0.01},
    "time": {"ms millisecond": 0.001, "sec second": 1, "min minute": 60, "h hr hour": 3600}
    | {"day": DAY, "week": 7 * DAY, "month": 365 / 12 * DAY, "yr year": 365 * DAY},
    "length": {"mm millimetre millimeter": 0.001, "cm centimetre centimeter": 0.01}
    | {"m metre meter": 1.0, "km kilometre kilometer": 1e3}
    | {"inch inches": 0.0254, "ft foot feet": 0.3048, "mi mile": 1609.344},
    "mass": {"mcg μg microgram": 1e-6, "mg milligram": 0.001, "g gram": 1, "kg kilogram": 1000}
    | {"oz ounce": 28.35, "lb": 453.6, "ton tonne": 1e6},
    "volume": {"ml millilitre milliliter": 0.001, "l litre liter": 1, "gallon": 3.785},
    "data": {"byte": 1, "kb kib": 2**10, "mb mib": 2**20, "gb gib": 2**30, "tb tib": 2**40},
    "power": {"w watt": 1, "kw kilowatt": 1e3, "mw megawatt": 1e6, "gw gigawatt": 1e9},
    "$": {"cent": 0.01},
    "£": {"pence": 0.01},
    "°c": {"°c": 1},
    "°f": {"°f": 1},
}
_CURRENCIES = "$ us$ usd cad aud dollar|€ eur euro|£ gbp pound|¥ jpy cny rmb yen yuan|₹ inr|chf"
CURRENCIES = {
    name: FigureUnit(row.split()[0]) for row in _CURRENCIES.split("|") for name in row.split()
}
UNITS = CURRENCIES | {
    name: FigureUnit(kind, size)
    for kind, sizes in _MEASURES.items()
    for name, size in _each(sizes).items()
}
PERCENT, YEAR, DATE, CLOCK = (
    UNITS["%"],
    FigureUnit("year"),
    FigureUnit("date"),
    FigureUnit("time of day"),
)
