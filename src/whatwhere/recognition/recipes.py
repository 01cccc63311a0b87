"""What the library and the agent ask of a recipe."""

from importlib import import_module
from types import ModuleType
from typing import Literal, Protocol, get_args

from whatwhere.errors import WhatwhereError
from whatwhere.recognition.belief import Inference

RecipeName = Literal["fast", "paper"]
RECIPES: tuple[str, ...] = get_args(RecipeName)


class Ensemble(Protocol):
    """A library's columns, ready to look."""

    moves: int
    """How many views the agent should score at once."""

    def begin(self, seed: int = 0) -> Inference:
        """Start an episode."""


def recipe_module(recipe: object, part: Literal["column", "inference"]) -> ModuleType:
    """A recipe's `column`, which has `teach` and `load`, or its `inference`, which has `Ensemble`."""
    if recipe not in RECIPES:
        raise WhatwhereError(f"There is no recipe {recipe!r}. Choose one of: {', '.join(RECIPES)}.")
    return import_module(f"whatwhere.recognition.{recipe}.{part}")
