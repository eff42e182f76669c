"""The scales, currencies and units that a figure can have."""

from typing import NamedTuple


class Unit(NamedTuple):
    """Units of one `kind` convert by their `size`. Money has the currencies that it may be."""

    kind: str
    size: float = 1.0
    currencies: frozenset[str] = frozenset()

    def agrees_with(self, other: "Unit") -> bool:
        return self == other or not self.currencies.isdisjoint(other.currencies)


def _each(table: dict[str, float]) -> dict[str, float]:
    return {name: size for names, size in table.items() for name in names.split()}


SCALES = _each(
    {
        "hundred": 1e2,
        "thousand thousands tausend тыс 千": 1e3,
        "万": 1e4,
        "lakh": 1e5,
        "million millions millionen millones milioni milhões miljoen mio mn mln млн 百万": 1e6,
        "crore": 1e7,
        "亿 億": 1e8,
        "billion billions milliard milliards milliarden miliardi miljard mrd bn млрд": 1e9,
        "trillion trillions tn": 1e12,
    }
)
# These are scales only in an amount of money: "$5m", but not "5 m".
SHORT_SCALES = _each({"k": 1e3, "m mm": 1e6, "b": 1e9, "t": 1e12})

_DAY = 86_400
_MEASURES: dict[str, dict[str, float]] = {
    "share": {"% percent pct per-cent prozent percentage-point pp": 1, "bp bps basis-point": 0.01},
    "time": {
        "ms millisecond": 0.001,
        "sec second": 1,
        "min minute": 60,
        "h hr hour": 3600,
        "day": _DAY,
        "week": 7 * _DAY,
        "month": 365 / 12 * _DAY,
        "quarter": 365 / 4 * _DAY,
        "yr year": 365 * _DAY,
    },
    "length": {
        "mm millimetre millimeter": 0.001,
        "cm centimetre centimeter": 0.01,
        "inch inches": 0.0254,
        "ft foot feet": 0.3048,
        "m metre meter": 1,
        "km kilometre kilometer": 1000,
        "mi mile": 1609.344,
    },
    "mass": {
        "mcg μg microgram": 1e-6,
        "mg milligram": 0.001,
        "g gram": 1,
        "oz ounce": 28.35,
        "lb": 453.6,
        "kg kilogram kilo": 1000,
        "ton tonne": 1e6,
    },
    "volume": {"ml millilitre milliliter": 0.001, "l litre liter": 1, "gallon": 3.785},
    "data": {"byte": 1, "kb kib": 2**10, "mb mib": 2**20, "gb gib": 2**30, "tb tib": 2**40},
    "power": {"w watt": 1, "kw kilowatt": 1e3, "mw megawatt": 1e6, "gw gigawatt": 1e9},
    "celsius": {"°c": 1},
    "fahrenheit": {"°f": 1},
}
_CURRENCIES = {
    "$ dollar": "usd cad aud nzd sgd hkd mxn",
    "us$": "usd",
    "c$": "cad",
    "a$": "aud",
    "€ euro": "eur",
    "£": "gbp",
    "¥": "jpy cny",
    "yen 円": "jpy",
    "yuan rmb 元": "cny",
    "₹ rupee": "inr",
    "franc": "chf",
    "kr kroner kronor": "nok sek dkk",
}
CURRENCIES = {
    name: Unit("money", currencies=frozenset(codes.split() if name in names.split() else [name]))
    for names, codes in _CURRENCIES.items()
    for name in f"{names} {codes}".split()
}
UNITS = CURRENCIES | {
    name: Unit(kind, size)
    for kind, sizes in _MEASURES.items()
    for name, size in _each(sizes).items()
}
UNITS |= dict.fromkeys(("cent", "pence", "p"), Unit("money", 0.01))
PERCENT = UNITS["%"]
MONTH, DAY, CLOCK = Unit("month of the year"), Unit("day of the month"), Unit("time of day")
# How often a year each period comes round.
PERIODS = _each(
    {
        "second": 365 * _DAY,
        "minute": 365 * 1440,
        "hour hourly": 365 * 24,
        "day daily": 365,
        "week weekly": 52,
        "month monthly": 12,
        "quarter quarterly": 4,
        "year yearly annum annual annually": 1,
    }
)
