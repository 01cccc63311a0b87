"""Lines that have been timed, kept so that a run that stops goes on where it was."""

import json
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path

from benchmarks.cache import CACHE, SOURCE
from benchmarks.columns import digest, log
from benchmarks.results import Figures, Options, commit, hardware
from whatwhere.drafts import write_durably
from whatwhere.errors import WhatwhereError


def journal_path(options: Options) -> Path:
    """Another commit, an edit since the commit, other options or another processor give another journal."""
    texts = [path.read_bytes() for folder in (SOURCE, Path(__file__).parent) for path in sorted(folder.rglob("*.py"))]
    return CACHE / "speed" / f"{commit()}-{digest(options.seed, options.quick, hardware(), texts)}.json"


def resumed(journal: Path, lines: Mapping[str, Callable[[], Figures]]) -> dict[str, Figures]:
    """Each line's figures, from the journal or else measured and added to it. One that fails holds up no other."""
    done = json.loads(journal.read_text()) if journal.exists() else {}
    if kept := done.keys() & lines.keys():
        log(f"{len(kept)} of {len(lines)} lines are already in {journal}.")
    for label in [label for label in lines if label not in done]:
        try:
            done[label] = lines[label]()
        except Exception:
            log(f"{label} failed.\n{traceback.format_exc()}")
        else:
            write_durably(journal, json.dumps(done).encode())
    if failed := [label for label in lines if label not in done]:
        raise WhatwhereError(f"These failed: {'; '.join(failed)}. The others are in {journal}. Repeat to resume.")
    return {label: done[label] for label in lines}
