"""A discovery model: its recipe, what it learned about the camera and the scene's size, and its network."""

from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from typing import Any, get_type_hints

from whatwhere.discovery.fast.network import FastNetwork
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.paper.network import PaperNetwork
from whatwhere.discovery.paper.recipe import PaperRecipe
from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.training.model_folder import load_weights, read_config

Recipe = FastRecipe | PaperRecipe
Network = FastNetwork | PaperNetwork

SHIPPED_MODEL = Path(__file__).parents[1] / "weights" / "rooms"
SHIPPED_TABLE_MODEL = SHIPPED_MODEL.with_name("table")


@dataclass(frozen=True)
class ModelConfig:
    """All that is needed to rebuild a network and to feed it images as it saw them in training."""

    recipe: Recipe
    camera: Camera
    """The training camera at the network's working size."""
    scale: float
    """The training scenes' typical depth, in the units of their poses."""
    stride: int
    """How many frames apart the views that it learned from were."""
    still_camera: bool = False
    """The training camera stood or only turned, so the model knows masks but no depth."""

    def to_json(self) -> dict[str, Any]:
        """The contents of `config.json`."""
        return {
            "recipe": recipe_name(self.recipe),
            "settings": asdict(self.recipe),
            "camera": asdict(self.camera),
            "scale": float(self.scale),
            "stride": int(self.stride),
            "still_camera": self.still_camera,
        }

    @classmethod
    def from_json(cls, config: dict[str, Any]) -> "ModelConfig":
        """The inverse of `to_json`."""
        unstated = {"shape_weight": 0.0} if config["recipe"] == "fast" else {}  # Such a model had no shape term.
        recipe = _restore(type(named_recipe(config["recipe"])), unstated | config["settings"])
        still_camera = bool(config.get("still_camera", False))
        return cls(recipe, Camera(**config["camera"]), float(config["scale"]), int(config["stride"]), still_camera)


def named_recipe(name: str) -> Recipe:
    """The default settings of the recipe `fast` or `paper`."""
    if name not in ("fast", "paper"):
        raise WhatwhereError(f"There is no recipe {name!r}. Choose 'fast' or 'paper'.")
    return FastRecipe() if name == "fast" else PaperRecipe()


def recipe_name(recipe: Recipe) -> str:
    """The name under which `named_recipe` knows this kind of recipe."""
    return "fast" if isinstance(recipe, FastRecipe) else "paper"


def build_network(config: ModelConfig) -> Network:
    """An untrained network."""
    if isinstance(config.recipe, FastRecipe):
        return FastNetwork(config.recipe, config.scale)
    return PaperNetwork(config.recipe, config.scale)


def load_model(folder: Path) -> tuple[ModelConfig, Network]:
    """Read a model folder that `train` wrote."""
    stored = read_config(folder)
    try:
        config = ModelConfig.from_json(stored)
        network = build_network(config)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise WhatwhereError(f"The config.json in {folder} does not describe a discovery model: {error!r}") from error
    load_weights(folder, network)
    return config, network


def _restore(kind: Any, value: Any) -> Any:
    """Undo what JSON does to a recipe: dataclasses became objects, and tuples lists."""
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(**{name: _restore(hints[name], field) for name, field in value.items()})
    return tuple(_restore(None, item) for item in value) if isinstance(value, list) else value
