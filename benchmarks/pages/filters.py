"""How templates print figures. A `record` is what `benchmarks.results.target` gives, and a `unit` may be "%"."""

from collections.abc import Iterable, Mapping
from typing import Any

Record = Mapping[str, Any]

UNDEFINED = "undefined"
SMALL_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


def fixed(value: float | None, digits: int = 0, unit: str = "") -> str:
    """`1234.56 | fixed(1, "ms")` is "1,234.6 ms"."""
    if value is None:
        return UNDEFINED
    return f"{_in_unit(value, unit):z,.{digits}f} {unit}".rstrip()


def percent(share: float | None, digits: int = 0) -> str:
    """`0.9937 | percent(1)` is "99.4 %". Exactly none or all has no decimals."""
    return fixed(share, 0 if share in (0, 1) else digits, "%")


def span(values: Iterable[float], digits: int = 0, unit: str = "") -> str:
    """`[15.7, 12.6] | span(0, "s")` is "13 to 16 s"."""
    ordered = sorted(values)
    low, high = fixed(ordered[0], digits, unit), fixed(ordered[-1], digits, unit)
    return high if low == high else f"{low.removesuffix(unit).rstrip()} to {high}"


def figure(record: Record, digits: int = 0, unit: str = "") -> str:
    """A target's figure: "95.3 %", or "**11 %, a miss**"."""
    text = percent(record["figure"], digits) if unit == "%" else fixed(record["figure"], digits, unit)
    return text if record["met"] else f"**{text}, a miss**"


def bound(record: Record, unit: str = "") -> str:
    """A target's bound, to three digits: ">= 97.5 %"."""
    if record["target"] is None:
        return UNDEFINED
    relation, number = record["target"].split()
    value = _in_unit(float(number), unit)
    return f"{relation} {value:{'.3g' if abs(value) < 100 else ',.0f'}} {unit}".rstrip()


def scored(record: Record, digits: int = 0, unit: str = "") -> str:
    """Two cells of a table, a target's figure and its bound: "95.3 % | >= 90 %"."""
    return f"{figure(record, digits, unit)} | {bound(record, unit)}"


def spelled(count: int) -> str:
    """A count for prose: "seven", but "12"."""
    return SMALL_NUMBERS[count] if count in range(len(SMALL_NUMBERS)) else fixed(count)


def listed(items: Iterable[object]) -> str:
    """A list for prose: "a, b and c"."""
    words = [str(item) for item in items]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def cores(*results: Record) -> str:
    """How many cores one result had, or several: "one core", or "one or two cores" if they differ."""
    counts = sorted({result["hardware"]["threads"] for result in results})
    return " or ".join(map(spelled, counts)) + (" cores" if counts[-1] > 1 else " core")


def _in_unit(value: float, unit: str) -> float:
    # `float` also makes a name that the template misspelt raise its error.
    return float(value) * (100 if unit == "%" else 1)


FILTERS = {each.__name__: each for each in (fixed, percent, span, figure, bound, scored, spelled, listed, cores)}
