"""Learn what is in front of a camera and where it is, from images and the camera's own motion."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from whatwhere.caches import ensure_kernel_cache
from whatwhere.errors import WhatwhereError

if TYPE_CHECKING:
    from whatwhere.discovery.predictor import Predictor
    from whatwhere.discovery.segmenter import Segmenter
    from whatwhere.discovery.tracking import Tracker
    from whatwhere.discovery.train import train
    from whatwhere.geometry.camera import Camera
    from whatwhere.recognition.agent import Agent
    from whatwhere.recognition.belief import Belief
    from whatwhere.recognition.library import Library
    from whatwhere.recognition.limits import Limits
    from whatwhere.recordings.check.verdict import check
    from whatwhere.recordings.observation import Observation
    from whatwhere.recordings.reading import Reading
    from whatwhere.recordings.recording import Recording
    from whatwhere.workspace.explorer import Explorer

__all__ = [
    "Agent",
    "Belief",
    "Camera",
    "Explorer",
    "Library",
    "Limits",
    "Observation",
    "Predictor",
    "Reading",
    "Recording",
    "Segmenter",
    "Tracker",
    "WhatwhereError",
    "__version__",
    "check",
    "train",
]
__version__ = "0.1.0"

ensure_kernel_cache(Path(__file__).parent)

# Imported on first use, because they need torch and `whatwhere --help` should not wait for it.
_MODULES = {
    "Agent": "recognition.agent",
    "Belief": "recognition.belief",
    "Camera": "geometry.camera",
    "Explorer": "workspace.explorer",
    "Library": "recognition.library",
    "Limits": "recognition.limits",
    "Observation": "recordings.observation",
    "Predictor": "discovery.predictor",
    "Reading": "recordings.reading",
    "Recording": "recordings.recording",
    "Segmenter": "discovery.segmenter",
    "Tracker": "discovery.tracking",
    "check": "recordings.check.verdict",
    "train": "discovery.train",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
