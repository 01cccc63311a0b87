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
from whatwhere.training.checkpoint import RunState, restore_checkpoint, save_checkpoint
from whatwhere.training.interrupts import deferred_interrupts
from whatwhere.training.progress import progress_display
from whatwhere.training.ranks import ALONE, RankLostError, Ranks
from whatwhere.training.replicas import Outcome, Replicas

CHECKPOINT_SECONDS = 30.0
HISTORY_ROWS = 200  # Per run, however long: enough for a smooth curve.
RECENT_STEPS = 100  # Long enough to include the occasional step that searches for labels.
MOST_FAILURES = 20  # Updates in a row that were not finite, before training is given up.
ALIGN_EVERY = 500  # Steps between copies of the leader's weights to the other ranks.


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
        """Other numbers for the history, which holds their means over the ranks."""


def fit(
    learner: Learner,
    *,
    folder: Path,
    seconds: float,
    steps: int | None = None,
    quiet: bool = False,
    ranks: Ranks = ALONE,
) -> list[dict[str, float]]:
    """Train until `seconds` are spent, counting the runs before this one that left a checkpoint in `folder`.

    With `steps`, training also ends after that many, and progress counts steps, which makes it reproducible.
    Ctrl-C or SIGTERM saves a checkpoint and then raises KeyboardInterrupt.
    Each row of the result has "seconds", "step", each term's mean since the row before, and the learner's figures.
    Several `ranks` learn from their joint batch. Only the leader's `folder`, `seconds` and `steps` count.
    """
    if math.isnan(seconds):
        raise WhatwhereError("The time budget must be a number, not NaN.")
    run = _Run(learner, Path(folder), seconds, steps, ranks)
    learner.network.train()
    with deferred_interrupts() as interrupted, progress_display(quiet=quiet or not ranks.leads) as show:
        try:
            while True:
                plans = ranks.gather((run.progress() if run.has_room() else None, interrupted.is_set()))
                progress, stopped = plans[0][0], any(signalled for _, signalled in plans)
                if progress is None or stopped:
                    break
                run.advance(progress)
                show(run.progress(), run.status())
        except (KeyboardInterrupt, RankLostError):
            run.finish()
            raise
        run.finish()
        history = ranks.from_leader(lambda: run.history)  # No rank leaves before the checkpoint is written.
        if stopped:
            raise KeyboardInterrupt
        if run.replicas is not None:
            run.replicas.align()
        show(1.0, run.status())
    return history


class _Run:
    """The clock, the history and the checkpoints of one call to `fit`."""

    def __init__(self, learner: Learner, folder: Path, seconds: float, steps: int | None, ranks: Ranks) -> None:
        self.learner, self.folder, self.seconds, self.steps, self.ranks = learner, folder, seconds, steps, ranks
        started = monotonic()
        state = restore_checkpoint(folder, learner.network, learner.optimizer) if ranks.leads else RunState()
        self.origin = started - state.seconds
        self.step, self.first_step, self.history = state.step, state.step, state.history
        self.durations = deque([state.longest_step], maxlen=RECENT_STEPS)
        self.window: defaultdict[str, list[float]] = defaultdict(list)
        self.loss: float | None = None
        self.joint_figures: dict[str, float] | None = None
        self.failures = 0
        self.saved_at, self.save_duration = state.seconds, 0.0
        self.next_row = self._row() + 1
        self._save()  # A folder that cannot be written fails now, not after the first half minute.
        self.replicas = Replicas(learner.network, learner.optimizer, ranks) if ranks.connected else None
        if self.replicas is not None:
            self.step = self.first_step = self.replicas.start(folder, state).step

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

    def advance(self, progress: float) -> None:
        started = monotonic()
        self._learn(progress)
        self.step += 1
        if self.replicas is not None and self.step % ALIGN_EVERY == 0:
            self.replicas.align()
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
        values, size = self._differentiate(self.learner.losses(progress))
        if self.replicas is not None:
            joint = self.replicas.combine(Outcome(values, size, self._own_figures()))
            values, size, self.joint_figures = joint.terms, joint.gradient_size, joint.figures
        if not values:
            return
        if broken := [name for name, value in values.items() if not math.isfinite(value)]:
            self._skip(f"the loss ({', '.join(broken)})")
            return
        if not math.isfinite(size):
            self._skip("the gradient")
            return
        if self._gradients():
            self.learner.clip_gradients()
            optimizer.step()
        self.failures = 0
        for name, value in values.items():
            self.window[name].append(value)
        self.loss = sum(values.values())

    def _differentiate(self, terms: dict[str, Tensor]) -> tuple[dict[str, float], float]:
        """Leave the gradients in place, and give the terms' values and the gradient's norm."""
        if not terms:
            return {}, 0.0
        stacked = torch.stack([term.float().reshape(()) for term in terms.values()])
        if stacked.requires_grad:
            stacked.sum().backward()
        norm = nn.utils.get_total_norm(self._gradients(), foreach=True).to(stacked)
        *numbers, size = torch.cat([stacked.detach(), norm[None]]).tolist()  # The step's one wait for a GPU.
        return dict(zip(terms, numbers, strict=True)), size

    def _gradients(self) -> list[Tensor]:
        return [p.grad for group in self.learner.optimizer.param_groups for p in group["params"] if p.grad is not None]

    def _own_figures(self) -> dict[str, float]:
        return {name: float(value) for name, value in self.learner.figures().items()}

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
        figures = self.joint_figures or self._own_figures()
        self.history.append({"seconds": self.spent(), "step": self.step} | means | figures)
        self.window.clear()
        self.next_row = self._row() + 1

    def _save(self) -> None:
        started = self.spent()
        state = RunState(started, self.step, max(self.durations), self.history)
        if self.ranks.leads:
            save_checkpoint(self.folder, self.learner.network, self.learner.optimizer, state)
        self.saved_at = self.spent()
        self.save_duration = self.saved_at - started
