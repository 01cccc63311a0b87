"""Text and JSON files, as editors and spreadsheets save them."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from whatwhere.errors import WhatwhereError

QUOTED = 40  # Characters of a faulty value that a message shows.


def read_text(path: Path) -> str:
    """A file in UTF-8 or UTF-16, with or without a byte-order mark, or else as Excel saves it on Windows."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise WhatwhereError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")


def read_json(path: Path) -> Any:
    """A JSON document."""
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise WhatwhereError(f"{path} is not valid JSON, or is cut short: {error}.") from error


def data_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that is neither blank nor a comment, after its place for messages."""
    for index, line in enumerate(read_text(path).splitlines(), 1):
        if (content := line.strip()) and not content.startswith("#"):
            yield f"{path}, line {index}", content


def numbers(words: list[str], place: str, count: int | None = None) -> list[float]:
    """Finite numbers, and exactly `count` of them if that is given."""
    if count is not None and len(words) != count:
        raise WhatwhereError(f"{place}: there are {len(words)} numbers where {count} belong. It may be cut short.")
    values = []
    for word in words:
        try:
            values.append(float(word))
        except ValueError:
            values.append(math.nan)
        if not math.isfinite(values[-1]):
            raise WhatwhereError(f"{place}: {word[:QUOTED]!r} is not a finite number.")
    return values


def finite_number(fields: Mapping[str, Any], key: str, default: float | None = None) -> float:
    """The value of a JSON field that must be a finite number."""
    value = fields.get(key, default)
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e300:
        raise WhatwhereError(f'"{key}" must be a finite number, not {value!r}.')
    return float(value)


@contextmanager
def fields_of(place: str | Path) -> Iterator[None]:
    """Turn a field that is absent, or has the wrong type or shape, into one message."""
    try:
        yield
    except KeyError as error:
        raise WhatwhereError(f"{place} has no field {error}.") from error
    except (AttributeError, IndexError, TypeError, ValueError, ArithmeticError) as error:
        raise WhatwhereError(f"{place} has a field of the wrong type or length: {error}.") from error
