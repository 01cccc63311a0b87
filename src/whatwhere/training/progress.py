"""Progress on standard error: a bar in a terminal, and occasional plain lines elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

LINES_PER_RUN = 20
BAR_REFRESHES_PER_SECOND = 2  # Drawing takes time from training.


@contextmanager
def progress_display(*, quiet: bool) -> Iterator[Callable[[float, str], None]]:
    """Give a function that shows the share done, 0..1, and a short status."""
    console = Console(stderr=True, markup=False, highlight=False)
    if quiet:
        yield lambda _share, _status: None
    elif console.is_interactive:
        columns = (TextColumn("Training"), BarColumn(), TaskProgressColumn(), TextColumn("{task.description}"))
        with Progress(
            *columns, console=console, refresh_per_second=BAR_REFRESHES_PER_SECOND, redirect_stdout=False
        ) as bar:
            task = bar.add_task("", total=1.0)
            yield lambda share, status: bar.update(task, completed=share, description=status)
    else:
        shown = -1

        def show(share: float, status: str) -> None:
            nonlocal shown
            if (line := int(share * LINES_PER_RUN)) > shown:
                shown = line
                console.print(f"Training {share:4.0%}  {status}", soft_wrap=True)

        yield show
