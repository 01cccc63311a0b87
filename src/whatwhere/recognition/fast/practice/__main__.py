"""`python -m whatwhere.recognition.fast.practice networks|verifier --out FOLDER`: make the shipped weights."""

import tempfile
from pathlib import Path

import torch
import tyro

from whatwhere.recognition.fast.practice.calibration import fitted, scores
from whatwhere.recognition.fast.practice.learner import Practice, sprite_supply
from whatwhere.recognition.fast.practice.objects import Picture
from whatwhere.recognition.fast.practice.trials import trials
from whatwhere.recordings.images import IMAGE_SUFFIXES, read_image
from whatwhere.training.devices import best_device, seed_everything, usable_cores
from whatwhere.training.loop import fit
from whatwhere.training.model_folder import save_model


def networks(out: Path, minutes: float = 3.3, objects: int = 64, textures: Path | None = None, seed: int = 0) -> None:
    """Train the finder, the outliner and the encoder. The defaults suit a GPU with many cores beside it.

    Args:
        out: The model folder to write.
        minutes: How long to train.
        objects: In one step.
        textures: A folder of images to use beside the built-in patterns.
        seed: Of the objects and the weights.
    """
    seed_everything(seed)
    torch.backends.cudnn.benchmark = True
    workers = max(usable_cores() - 2, 1)
    with sprite_supply(seed, _tiles(textures), workers) as supply, tempfile.TemporaryDirectory() as run:
        learner = Practice(supply, objects, best_device())
        history = fit(learner, folder=Path(run), seconds=60 * minutes)
    save_model(out, {"minutes": minutes, "seed": seed, "history": history[9::10]}, learner.network.half())


def verifier(out: Path, libraries: int = 12, textures: Path | None = None, seed: int = 0) -> None:
    """Fit the verifier to what the installed networks and verifier find. A library takes about a minute.

    Args:
        out: The model folder to write.
        libraries: Of ten objects each. The first quarter only scores a fit to the rest, before all are fitted.
        textures: A folder of images to use beside the built-in patterns.
        seed: Of the objects and the weights.
    """
    tiles = _tiles(textures)
    sets = [trials((seed, index), tiles) for index in range(libraries)]
    held, every = sum(map(len, sets[: libraries // 4])), [trial for each in sets for trial in each]
    seed_everything(seed)
    held_out = scores(fitted(every[held:]), every[:held])
    save_model(out, {"libraries": libraries, "seed": seed, "held_out": held_out}, fitted(every))


def _tiles(folder: Path | None) -> list[Picture]:
    files = [] if folder is None else sorted(folder.rglob("*"))
    return [read_image(path) for path in files if path.suffix.lower() in IMAGE_SUFFIXES]


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"networks": networks, "verifier": verifier})
