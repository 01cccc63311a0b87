"""The reading options, which every command that takes a recording has."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro

from whatwhere.commands.console import say
from whatwhere.recordings.reading import Reading

if TYPE_CHECKING:
    from whatwhere.recordings.recording import Recording

ReadingOptions = Annotated[Reading, tyro.conf.arg(name="")]
"""As a command's field, it gives flags without a prefix: `--invert-poses`."""

AS_STORED = Reading()
MOST_NOTES = 8


def open_recording(path: Path, reading: Reading) -> "Recording":
    """Open a recording, and say what its reader chose or left out."""
    from whatwhere.recordings.recording import Recording

    recording = Recording.open(path, reading)
    notes = recording.notes
    for note in notes[:MOST_NOTES]:
        say(note)
    if len(notes) > MOST_NOTES:
        say(f"There are {len(notes) - MOST_NOTES} more notes on other clips.")
    return recording
