"""`python -m whatwhere.recognition.fast.practice --out FOLDER`: make the shared weights."""

import os
import tempfile
from pathlib import Path

import torch
import tyro

from whatwhere.recognition.fast.practice.learner import Practice, sprite_supply
from whatwhere.recordings.images import IMAGE_SUFFIXES, read_image
from whatwhere.training.devices import best_device, seed_everything
from whatwhere.training.loop import fit
from whatwhere.training.model_folder import save_model


def main(out: Path, minutes: float = 5.0, objects: int = 64, textures: Path | None = None, seed: int = 0) -> None:
    """Train the networks that all columns share.

    Args:
        out: The model folder to write.
        minutes: How long to train.
        objects: In one step.
        textures: A folder of images to use beside the built-in patterns.
        seed: Of the objects and the weights.
    """
    seed_everything(seed)
    torch.backends.cudnn.benchmark = True
    files = [] if textures is None else sorted(textures.rglob("*"))
    tiles = [read_image(path) for path in files if path.suffix.lower() in IMAGE_SUFFIXES]
    with sprite_supply(seed, tiles, max((os.cpu_count() or 1) - 2, 1)) as supply, tempfile.TemporaryDirectory() as run:
        learner = Practice(supply, objects, best_device())
        history = fit(learner, folder=Path(run), seconds=60 * minutes)
    save_model(out, {"minutes": minutes, "seed": seed, "history": history[9::10]}, learner.network.half())


if __name__ == "__main__":
    tyro.cli(main)
