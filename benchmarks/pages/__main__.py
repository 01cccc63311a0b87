"""`python -m benchmarks.pages [--results FOLDER] [--out FOLDER] [--only TEXT]`."""

import sys
from pathlib import Path

import tyro

from benchmarks.pages import RESULTS, ROOT, read_results
from benchmarks.pages.pictures import UnrecordedError, draw, plots
from benchmarks.pages.text import page, with_headlines
from whatwhere.errors import WhatwhereError


def main(results: Path = RESULTS, out: Path = ROOT, only: str = "") -> None:
    """Write docs/benchmarks.md, its plots in docs/figures, and the table of results in README.md.

    Args:
        results: The folder of result files.
        out: Write under this folder in place of the repository.
        only: Make just the sections, and the plots of the modules, that have this in their names. Needs --out.
    """
    if only and out.resolve() == ROOT.resolve():
        raise WhatwhereError("--only would leave a part of the page in docs/. Give another folder as --out.")
    recorded = read_results(results)
    if not recorded:
        raise WhatwhereError(f"There are no result files in {results}.")
    texts = {"docs/benchmarks.md": page(recorded, only)}
    if not only:
        texts["README.md"] = with_headlines((ROOT / "README.md").read_text(), recorded)
    (out / "docs").mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (out / name).write_text(text)
    for stem, plot in plots(only).items():
        try:
            draw(plot, recorded, out / "docs" / "figures" / f"{stem}.png")
        except UnrecordedError as missing:
            print(f"{stem}.png is not drawn: {missing} has no result file.", file=sys.stderr)


if __name__ == "__main__":
    try:
        tyro.cli(main, prog="python -m benchmarks.pages")
    except WhatwhereError as error:
        sys.exit(f"benchmarks.pages: {error}")
