"""Fill the templates in this folder with results."""

import operator
import re
import traceback
from functools import cache
from pathlib import Path

import jinja2

from benchmarks.pages import Results
from benchmarks.pages.filters import FILTERS
from whatwhere.errors import WhatwhereError

TEMPLATES = Path(__file__).parent
NOTICE = "<!-- Made by `make pages` from benchmarks/pages/ and benchmarks/results/. Edit those. -->"
END = "<!-- End of what `make pages` makes. -->"


def page(results: Results, only: str = "") -> str:
    """The benchmarks' page: the sections whose file names hold `only`, in order."""
    paths = sorted((TEMPLATES / "sections").glob(f"*{only}*.md.jinja" if only else "*.md.jinja"))
    sections = [_filled(f"sections/{path.name}", results) for path in paths]
    return "\n\n".join(filter(None, [NOTICE, *sections])) + "\n"


def with_headlines(readme: str, results: Results) -> str:
    """The README, with a fresh table of results between its two comments."""
    before, _, rest = readme.partition(NOTICE)
    _, found, after = rest.partition(END)
    if not found:
        raise WhatwhereError(f"README.md needs these two lines around its table of results:\n{NOTICE}\n{END}")
    return f"{before}{NOTICE}\n\n{_filled('headlines.md.jinja', results)}\n\n{END}{after}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES), undefined=jinja2.StrictUndefined)
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.filters.update(FILTERS)
    environment.tests["holding"] = operator.contains
    return environment


def _filled(name: str, results: Results) -> str:
    try:
        text = _environment().get_template(name).render(results=results)
    except jinja2.TemplateError as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith(name)]
        where = f"{name}, line {lines[-1]}" if lines else name
        raise WhatwhereError(f"{where}: {error.message}. Mend the template, or record its benchmark.") from error
    return re.sub(r"\n{3,}", "\n\n", text).strip()
