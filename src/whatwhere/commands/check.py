"""`whatwhere check`."""

import json
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from whatwhere.commands.console import say
from whatwhere.commands.reading import AS_STORED, ReadingOptions, open_recording
from whatwhere.errors import WhatwhereError

PAGE = "check.html"
NOT_OK = 1


@dataclass(frozen=True)
class Check:
    """Find out whether a recording's poses and intrinsics explain its images, and which option mends them if not."""

    recording: Positional[Path]
    """A recording in any format that can be read."""
    out: Path | None = None
    """A folder in which to draw the evidence, as check.html."""
    json: bool = False
    """Print one JSON object."""
    reading: ReadingOptions = AS_STORED

    def run(self) -> int:
        from whatwhere.recordings.check.verdict import check

        if self.out is not None:
            from whatwhere.report.page import is_our_page

            if self.out.is_file() or ((self.out / PAGE).exists() and not is_our_page(self.out / PAGE)):
                raise WhatwhereError(
                    f"Writing {self.out / PAGE} would replace one of your files. Choose another --out."
                )
        recording = open_recording(self.recording, self.reading)
        verdict = check(recording, self.reading)
        if self.json:
            print(json.dumps(verdict.to_json()))
        else:
            print(verdict.summary, *verdict.problems, *verdict.notices, sep="\n")
        if self.out is not None:
            from whatwhere.report.check import write_evidence

            self.out.mkdir(parents=True, exist_ok=True)
            write_evidence(self.out / PAGE, recording, verdict)
            say(f"To see the evidence, open {self.out / PAGE}")
        return 0 if verdict.ok else NOT_OK
