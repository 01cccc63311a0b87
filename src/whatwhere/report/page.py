"""A self-contained HTML page of text, tables and pictures."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2
from PIL import Image

from whatwhere.report.pictures import Picture

SIGNATURE = '<meta name="generator" content="whatwhere">'


@dataclass(frozen=True, eq=False)
class Section:
    """A heading with any of a paragraph, a wide figure, a grid of pictures and two kinds of table, in that order."""

    heading: str
    text: str = ""
    figure: Picture | None = None
    grid: Sequence[dict[str, Picture]] = ()
    """Rows of pictures by their column's title."""
    table: Sequence[tuple[str, str]] = ()
    """A label and a value in each row."""
    records: Sequence[dict[str, str]] = ()
    """Rows of text by their column's title."""


def write_page(
    path: Path, title: str, sections: Sequence[Section], *, failures: Sequence[str] = (), notices: Sequence[str] = ()
) -> None:
    """Write the page. All text is escaped, and the pictures are inside the file."""
    page = render("page.html", title=title, sections=sections, failures=failures, notices=notices)
    path.write_text(page, encoding="utf-8", errors="replace")


def render(template: str, **fields: object) -> str:
    """Fill one of the templates, with all text escaped."""
    return _environment().get_template(template).render(fields)


def is_our_page(path: Path) -> bool:
    """Whether `write_page` wrote this file."""
    return path.is_file() and SIGNATURE.encode() in path.read_bytes()


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("whatwhere.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["data_uri"] = _data_uri
    return environment


def _data_uri(picture: Picture) -> str:
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "PNG", compress_level=3)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
