"""The training loop that every recipe shares."""

import math
from collections import defaultdict, deque
from pathlib import Path
from statistics import fmean
from time import monotonic
from typing import Protocol

import torch
from torch import Tensor, nn

from whatwhere.errors import WhatwhereError
from whatwhere.training.checkpoint import RunState, restore_checkpoint, save_checkpoint, seconds_spent
from whatwhere.training.interrupts import deferred_interrupts
from whatwhere.training.progress import progress_display

__all__ = ["Learner", "fit", "seconds_spent"]

CHECKPOINT_SECONDS = 30.0
HISTORY_ROWS = 200  # Per run, however long: enough for a smooth curve.
RECENT_STEPS = 100  # Long enough to include the occasional step that searches for labels.
MOST_FAILURES = 20  # Updates in a row that were not finite, before training is given up.


class Learner(Protocol):
    """What a recipe gives the loop. `progress` is the share of the budget spent, 0..1, over all resumes."""

    @property
    def network(self) -> nn.Module:
        """Everything with weights; it is what a checkpoint holds."""

    @property
    def optimizer(self) -> torch.optim.Optimizer:
        """The optimiser of the network's weights."""

    def learning_rate(self, progress: float) -> float:
        """The rate of every parameter group."""

    def losses(self, progress: float) -> dict[str, Tensor]:
        """One batch's weighted scalar terms. Keys may vary between steps; none means nothing to learn from yet.

        A term may come detached if its gradients are already in place, as `ReplayedLosses` leaves them.
        """

    def clip_gradients(self) -> None:
        """Limit the gradients before the optimiser uses them."""

    def figures(self) -> dict[str, float]:
        """Other numbers for the history."""


def fit(
    learner: Learner, *, folder: Path, seconds: float, steps: int | None = None, quiet: bool = False
) -> list[dict[str, float]]:
    """Train until `seconds` are spent, counting the runs before this one that left a checkpoint in `folder`.

    With `steps`, training also ends after that many, and progress counts steps, which makes it reproducible.
    Ctrl-C or SIGTERM saves a checkpoint and then raises KeyboardInterrupt.
    Each row of the result has "seconds", "step", each term's mean since the row before, and the learner's figures.
    """
    if math.isnan(seconds):
        raise WhatwhereError("The time budget must be a number, not NaN.")
    run = _Run(learner, Path(folder), seconds, steps)
    learner.network.train()
    with deferred_interrupts() as interrupted, progress_display(quiet=quiet) as show:
        try:
            while run.has_room() and not interrupted.is_set():
                run.advance()
                show(run.progress(), run.status())
        except KeyboardInterrupt:
            run.finish()
            raise
        run.finish()
        if not interrupted.is_set():
            show(1.0, run.status())
    return run.history


class _Run:
    """The clock, the history and the checkpoints of one call to `fit`."""

    def __init__(self, learner: Learner, folder: Path, seconds: float, steps: int | None) -> None:
        self.learner, self.folder, self.seconds, self.steps = learner, folder, seconds, steps
        started = monotonic()
        state = restore_checkpoint(folder, learner.network, learner.optimizer)
        self.origin = started - state.seconds
        self.step, self.first_step, self.history = state.step, state.step, state.history
        self.durations = deque([state.longest_step], maxlen=RECENT_STEPS)
        self.window: defaultdict[str, list[float]] = defaultdict(list)
        self.loss: float | None = None
        self.failures = 0
        self.saved_at, self.save_duration = state.seconds, 0.0
        self.next_row = self._row() + 1
        self._save()  # A folder that cannot be written fails now, not after the first half minute.

    def spent(self) -> float:
        return monotonic() - self.origin

    def progress(self) -> float:
        done, total = (self.spent(), self.seconds) if self.steps is None else (self.step, self.steps)
        return done / total if done < total else 1.0

    def has_room(self) -> bool:
        """Whether another step and the last checkpoint fit in the budget."""
        in_time = self.spent() + max(self.durations) + self.save_duration < self.seconds
        return in_time and (self.steps is None or self.step < self.steps)

    def status(self) -> str:
        minutes, seconds = divmod(int(self.spent()), 60)
        loss = "" if self.loss is None else f"  loss {self.loss:.4g}"
        return f"{minutes}:{seconds:02d}  step {self.step}{loss}"

    def advance(self) -> None:
        started = monotonic()
        self._learn(self.progress())
        self.step += 1
        if self._row() >= self.next_row:
            self._close_window()
        if self.step == self.first_step + 2:
            self.durations.clear()  # The first step compiles and allocates, so it says little about later ones.
        self.durations.append(monotonic() - started)
        if self.spent() - self.saved_at >= CHECKPOINT_SECONDS and not self.failures:
            self._save()

    def finish(self) -> None:
        if self.step > (self.history[-1]["step"] if self.history else 0):
            self._close_window()
        self._save()

    def _learn(self, progress: float) -> None:
        optimizer = self.learner.optimizer
        rate = self.learner.learning_rate(progress)
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.zero_grad()
        if not (terms := self.learner.losses(progress)):
            return
        stacked = torch.stack([term.float().reshape(()) for term in terms.values()])
        if stacked.requires_grad:
            stacked.sum().backward()
        gradients = [p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
        norm = nn.utils.get_total_norm(gradients, foreach=True).to(stacked)
        *numbers, size = torch.cat([stacked.detach(), norm[None]]).tolist()  # The step's one wait for a GPU.
        values = dict(zip(terms, numbers, strict=True))
        if broken := [name for name, value in values.items() if not math.isfinite(value)]:
            self._skip(f"the loss ({', '.join(broken)})")
            return
        if not math.isfinite(size):
            self._skip("the gradient")
            return
        if gradients:
            self.learner.clip_gradients()
            optimizer.step()
        self.failures = 0
        for name, value in values.items():
            self.window[name].append(value)
        self.loss = sum(values.values())

    def _skip(self, culprit: str) -> None:
        self.failures += 1
        if self.failures >= MOST_FAILURES:
            raise WhatwhereError(
                f"Training has diverged: {culprit} was NaN or infinite for {self.failures} steps in a row, up to step "
                f"{self.step + 1}. Check the recording's poses and intrinsics, or try another seed."
            )

    def _row(self) -> int:
        return int(self.progress() * HISTORY_ROWS)

    def _close_window(self) -> None:
        means = {name: fmean(values) for name, values in self.window.items()}
        figures = {name: float(value) for name, value in self.learner.figures().items()}
        self.history.append({"seconds": self.spent(), "step": self.step} | means | figures)
        self.window.clear()
        self.next_row = self._row() + 1

    def _save(self) -> None:
        started = self.spent()
        state = RunState(started, self.step, max(self.durations), self.history)
        save_checkpoint(self.folder, self.learner.network, self.learner.optimizer, state)
        self.saved_at = self.spent()
        self.save_duration = self.saved_at - started
