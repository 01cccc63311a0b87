"""The rival in recognition: frozen DINOv2-small features, matched to the nearest taught view."""

import hashlib
import importlib.util
from collections.abc import Sequence
from functools import cache
from io import BytesIO

import numpy as np
import torch
from jaxtyping import Float

from benchmarks.cache import CACHE
from benchmarks.columns import log
from whatwhere.drafts import write_durably

MODEL = "facebook/dinov2-small"
SIDE = 112  # pixels
MEAN, DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def available() -> bool:
    """Whether transformers is installed. If not, this says how to get it."""
    if not (found := importlib.util.find_spec("transformers") is not None):
        log("DINOv2 is left out. To run it: pip install -e '.[dino]'")
    return found


def features(images: Sequence[np.ndarray], side: int = SIDE) -> Float[np.ndarray, "n 384"]:
    """The class token of each whole image, at unit length."""
    pixels = ((torch.from_numpy(np.stack(images)) / 255 - MEAN) / DEVIATION).permute(0, 3, 1, 2)
    pixels = torch.nn.functional.interpolate(pixels, (side, side), mode="bicubic", antialias=True)
    with torch.inference_mode():
        return torch.nn.functional.normalize(_model()(pixel_values=pixels).pooler_output).numpy()


def cached_features(images: Sequence[np.ndarray], side: int = SIDE) -> Float[np.ndarray, "n 384"]:
    """The same, kept under a hash of the pixels."""
    path = CACHE / "dino" / f"{side}-{hashlib.sha256(MODEL.encode() + np.stack(images).tobytes()).hexdigest()[:16]}.npy"
    if not path.exists():
        np.save(packed := BytesIO(), features(images, side))
        write_durably(path, packed.getvalue())
    return np.load(path)


@cache
def _model() -> torch.nn.Module:
    from transformers import AutoModel

    return AutoModel.from_pretrained(MODEL).eval()
