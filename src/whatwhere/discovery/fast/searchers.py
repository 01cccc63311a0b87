"""Teachers in other processes, which search all the time while this one feeds a GPU.

Each reads its own frames and runs its own copy of the network. Doing either for them here would hold Python's lock
for most of the time, and the GPU would take a few steps a second.
"""

from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from time import monotonic

import safetensors.torch
import torch

from whatwhere.discovery.fast.lessons import Lesson
from whatwhere.discovery.fast.network import FastNetwork
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.fast.teacher import Teacher
from whatwhere.discovery.survey import Survey
from whatwhere.discovery.views import REMEMBERED
from whatwhere.drafts import write_durably
from whatwhere.training.processes import Processes, packed
from whatwhere.training.ranks import Ranks
from whatwhere.training.storage import serialize

FRAMES_A_JOB = 4
JOBS_A_PROCESS = 2  # One under way and one waiting, so that no process idles through a slow step.
GUIDE_SECONDS = 1.5  # Between copies of the network's weights.
LARGEST_LOADER = 8192  # Bytes. A frame's loader that is larger holds pixels, which every process would copy.


@dataclass
class _Searcher:
    """One process's side."""

    survey: Survey
    recipe: FastRecipe
    seed: int
    ranks: Ranks
    guide: Path
    edition: int = 0

    @cached_property
    def teacher(self) -> Teacher:
        return Teacher(self.survey, self.recipe.search, self.seed, self.ranks)

    @cached_property
    def network(self) -> FastNetwork:
        network = FastNetwork(self.recipe, self.survey.scale)
        return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def __call__(self, first: int, edition: int) -> list[Lesson]:
        if edition != self.edition:
            self.network.unet.load_state_dict(safetensors.torch.load(self.guide.read_bytes()))
            self.edition = edition
        return self.teacher.teach(first, FRAMES_A_JOB, self.network if edition else None)


class Searchers:
    def __init__(self, count: int, package: bytes, guide: Path) -> None:
        self._processes, self._most_jobs, self._guide = Processes(count, package), JOBS_A_PROCESS * count, guide
        self._jobs: deque[Future[list[Lesson]]] = deque()
        self._edition, self._published = 0, -GUIDE_SECONDS

    @classmethod
    def start(
        cls, count: int, survey: Survey, recipe: FastRecipe, seed: int, ranks: Ranks, folder: Path
    ) -> "Searchers | None":
        """None if other processes cannot read the recording, as when it is in memory or in an open video."""
        loader, guide = packed(survey.views.recording.clips[0].frames[0].load), folder / "guide.safetensors"
        if loader is None or len(loader) > LARGEST_LOADER:
            return None
        views = replace(survey.views, remembered=REMEMBERED)
        package = packed(_Searcher(replace(survey, views=views), recipe, seed, Ranks(ranks.rank, ranks.count), guide))
        return None if package is None else cls(count, package, guide)

    def order(self, collected: int, enough: float, network: FastNetwork | None) -> None:
        """Keep every process busy with the lessons after those `collected`, until there are `enough` in all."""
        busy = sum(not job.done() for job in self._jobs)
        while busy < self._most_jobs and (first := collected + FRAMES_A_JOB * len(self._jobs)) < enough:
            if network is not None and monotonic() - self._published >= GUIDE_SECONDS:
                write_durably(self._guide, serialize(network.unet.state_dict()))
                self._edition, self._published = self._edition + 1, monotonic()
            self._jobs.append(self._processes.submit(first, self._edition))
            busy += 1

    def collect(self, at_least: int) -> list[Lesson]:
        """The lessons that are ready, in order. It waits for `at_least` that many, if they were ordered."""
        lessons: list[Lesson] = []
        while self._jobs and (len(lessons) < at_least or self._jobs[0].done()):
            lessons += self._jobs.popleft().result()
        return lessons

    def close(self) -> None:
        self._processes.close()
