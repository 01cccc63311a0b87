"""The fast recipe's training step: search a few more frames, then learn from recent lessons."""

import math
from collections import deque
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from whatwhere.discovery.fast.batches import make_batch, vary
from whatwhere.discovery.fast.lessons import LessonShelf, ResidentShelf, Stack
from whatwhere.discovery.fast.losses import map_losses, pair_losses
from whatwhere.discovery.fast.network import FastNetwork
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.fast.searchers import Searchers
from whatwhere.discovery.fast.teacher import Teacher
from whatwhere.discovery.fixed.survey import FixedSurvey
from whatwhere.discovery.fixed.teacher import FixedTeacher
from whatwhere.discovery.losses import prediction_losses
from whatwhere.discovery.survey import Survey
from whatwhere.discovery.triplets import sample_triplets
from whatwhere.training.devices import mixed_precision
from whatwhere.training.graphs import ReplayedLosses
from whatwhere.training.muon import Muon
from whatwhere.training.ranks import ALONE, Ranks

SEARCHED_TOGETHER = 24  # Frames; enough to keep every thread busy.
FIRST_LESSONS = 400  # No lesson is forgotten before there are this many, or one for every frame.
LARGEST_GRADIENT = 2.0
# The paper's other terms keep slots from collapsing, and this recipe has no slots.
PREDICTION_TERMS = ("image", "depth", "location", "yaw")


class FastLearner:
    """Search and learning take turns, unless other `processes` are to search and can read the recording.

    Each of several `ranks` searches its own frames, and learns from the lessons in its own `folder`.
    """

    def __init__(
        self,
        network: FastNetwork,
        survey: Survey | FixedSurvey,
        recipe: FastRecipe,
        *,
        folder: Path,
        seed: int,
        device: torch.device,
        processes: int = 0,
        ranks: Ranks = ALONE,
    ) -> None:
        self.teacher: Teacher | FixedTeacher
        if isinstance(survey, FixedSurvey):
            self.teacher, self.searchers = FixedTeacher(survey, ranks.own_seed(seed)), None
        else:
            self.teacher = Teacher(survey, recipe.search, seed, ranks)
            self.searchers = Searchers.start(processes, survey, recipe, seed, ranks, folder) if processes else None
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizer = Muon(network.parameters(), recipe.learning_rate, recipe.weight_decay)
        shelf = (folder / "lessons", recipe.recent_share, recipe.most_lessons)
        self.shelf = LessonShelf(*shelf) if device.type == "cpu" else ResidentShelf(*shelf, device)
        self.survey, self.device, self.ranks = survey, device, ranks
        self.recipe = recipe if device.type == "cpu" else recipe.on_gpu()
        self.rng = np.random.default_rng([ranks.own_seed(seed), self.shelf.count])
        self.scarcity = max(0.0, 1 - self.teacher.size / self.recipe.few_frames)
        self.steps, self.searches_due = 0, 0.0
        # Ranks that searched at different steps would wait for each other twice, so all go by the emptiest shelf.
        self._surplus = self.shelf.count - min(ranks.gather(self.shelf.count))
        self._bodies: deque[int] = deque(maxlen=SEARCHED_TOGETHER)
        self._lesson_losses = ReplayedLosses(self._losses_on, network.parameters())

    def learning_rate(self, progress: float) -> float:
        recipe = self.recipe
        return recipe.learning_rate * min(0.1 + progress / recipe.warm_up, 1.0, (1 - progress) / recipe.cool_down)

    def losses(self, progress: float) -> dict[str, Tensor]:
        recipe = self.recipe
        self._search(progress)
        lessons, pairs = self.shelf.draw(recipe.batch, self.rng)
        terms = self._lesson_losses(*lessons, paired=pairs >= 2)
        if recipe.prediction_weight and self.steps % recipe.predict_every == 0 and progress >= recipe.guided_from:
            with mixed_precision(self.device):
                terms |= self._prediction_losses()
        self.steps += 1
        return terms

    def clip_gradients(self) -> None:
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), LARGEST_GRADIENT, foreach=True)

    def figures(self) -> dict[str, float]:
        searched = self.ranks.count * self.shelf.count  # Its mean over the ranks is their total.
        return {"frames searched": searched, "bodies a frame": sum(self._bodies) / max(len(self._bodies), 1)}

    def close(self) -> None:
        """Stop searching, and finish writing lessons."""
        if self.searchers is not None:
            self.searchers.close()
        self.shelf.close()

    def _losses_on(self, *lessons: Tensor, paired: bool) -> dict[str, Tensor]:
        recipe, network, camera = self.recipe, self.network, self.teacher.camera
        batch = make_batch(vary(Stack(*lessons), camera, recipe, self.scarcity))
        with mixed_precision(self.device):
            terms = map_losses(network.maps(batch.images, camera), batch, recipe)
            return terms | pair_losses(network.reader, batch, recipe) if paired else terms

    def _search(self, progress: float) -> None:
        recipe, shelf, frames = self.recipe, self.shelf, math.ceil(self.teacher.size / self.ranks.count)
        count = min(SEARCHED_TOGETHER, frames)
        enough = frames * (1 + recipe.most_passes * progress) if progress < recipe.search_until else count
        guide = self.network if progress >= recipe.guided_from else None
        if self.searchers is not None:
            self.searchers.order(shelf.count, enough, guide)
            lessons = self.searchers.collect(at_least=count - shelf.count)
        else:
            fewest = shelf.count - self._surplus
            self.searches_due += recipe.searches_per_step * (fewest < enough)
            if self.searches_due < count and fewest > 0:
                return
            self.searches_due = 0
            lessons = self.teacher.teach(shelf.count, count, guide)
        if lessons:
            shelf.add(lessons)
            shelf.forget(keep_at_least=min(FIRST_LESSONS, frames))
            self._bodies.extend(int(lesson.masks.max()) for lesson in lessons)

    def _prediction_losses(self) -> dict[str, Tensor]:
        network, views = self.network, self.survey.views
        triplets = sample_triplets(views, self.recipe.triplets, self.rng, self.device)
        network.eval()  # So few images would upset the batch norms.
        current = network.perceive(triplets.images[:, 1], views.camera)
        network.unet.requires_grad_(False)
        previous, following = (network.perceive(triplets.images[:, n], views.camera) for n in (0, 2))
        network.unet.requires_grad_(True)
        network.train()
        terms = prediction_losses(network, triplets, (previous, current, following), views.camera, network.scale)
        return {name: self.recipe.prediction_weight * terms[name] for name in PREDICTION_TERMS}
