"""Make docs/benchmarks.md, its plots and the README's table from the result files: `python -m benchmarks.pages`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# Not taken from benchmarks.results, which imports torch.
ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "benchmarks" / "results"

Results = Mapping[str, Any]
"""Each benchmark's result file, by the benchmark's name."""


def read_results(folder: Path = RESULTS) -> Results:
    """The result files in a folder."""
    return {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"), key=lambda p: p.stem)}
