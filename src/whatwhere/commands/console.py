"""Messages and progress. Both go to standard error, which leaves standard output to results."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial


def say(message: str) -> None:
    """Tell the user something, as plain text."""
    print(message, file=sys.stderr)


def counted(count: int, noun: str) -> str:
    """As in "1 frame" and "2 frames"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[], None]]:
    """Show a bar on a terminal, and give a function that counts one item."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        yield partial(bar.advance, bar.add_task(description, total=total))
