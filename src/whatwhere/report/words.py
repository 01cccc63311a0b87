"""Names and measures of objects, as the pages and figures spell them."""

import math
import unicodedata
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from whatwhere.workspace.scene_map import MappedObject

UNKNOWN = "unknown"
LONGEST_LABEL = 22


def printable(text: str) -> str:
    """With control characters, line breaks and undecodable bytes spelt out."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") else c for c in text)


def shown_name(name: str | None) -> str:
    """An object that someone has named "unknown" gets quotes, to tell it from one that is."""
    if name is None:
        return UNKNOWN
    return f"“{printable(name)}”" if name.strip().casefold() == UNKNOWN else printable(name)


def short_name(name: str | None, longest: int = LONGEST_LABEL) -> str:
    """`shown_name`, in at most `longest` letters."""
    shown = shown_name(name)
    return shown if len(shown) <= longest else shown[: longest - 1] + "…"


def label(mapped: MappedObject, among: Sequence[MappedObject]) -> str:
    """Its name in short, and its id if another object's reads the same."""
    text = short_name(mapped.name)
    return f"{text} #{mapped.id}" if sum(short_name(each.name) == text for each in among) > 1 else text


def uncertainty(mapped: MappedObject) -> str:
    """The standard deviations of its position and its turn, each in its worst direction."""
    turn, shift = (
        math.sqrt(max(np.linalg.eigvalsh(block)[-1], 0))
        for block in (mapped.covariance[:3, :3], mapped.covariance[3:, 3:])
    )
    text = "±" + np.format_float_positional(shift, precision=2, fractional=False, trim="-")
    return text if mapped.T_world_object is None else f"{text}, ±{math.degrees(turn):.1f}°"


def lengths(values: Float[np.ndarray, " n"], mapped: MappedObject, separator: str = ", ") -> str:
    """To between a thousandth and a hundredth of the object's size, whatever the unit."""
    decimals = max(0, 2 - math.floor(math.log10(np.linalg.norm(mapped.size) or 1.0)))
    return separator.join(f"{value:z.{decimals}f}" for value in values)
