"""`noisy-poses` and `tilted`: the rooms as a real robot would record them."""

import json
import math
from dataclasses import asdict
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.cache import cached_recording, source_hash, trained
from benchmarks.results import Figures, Options, target
from benchmarks.rooms import FIRST_TEST_SEED, TRAINING_SEED, training_rooms, unseen_rooms
from whatwhere import Recording, Segmenter
from whatwhere.evaluation.evaluate import evaluate
from whatwhere.sim.settings import RoomSettings
from whatwhere.sim.simulate import simulate

TURN_NOISE = math.radians(0.2)  # Deviations on each axis, drawn afresh for every frame.
STEP_NOISE = 0.05  # Of the clip's mean step.
TILTED = RoomSettings(width=160, height=96, camera_tilt=math.radians(20), smooth_camera=True)


def noisy_poses(options: Options) -> Figures:
    """10 minutes with exact poses, and 10 on the same images with noisy ones."""
    clean, test = training_rooms("rooms", options), unseen_rooms("rooms", options)
    noisy = cached_recording(f"{clean.name}-noisy", lambda out: _with_pose_noise(clean, out))
    runs = {"clean": _scored(clean, test, options), "noisy": _scored(noisy, test, options)}
    return runs | {"targets": {"iou_loss": target(runs["clean"]["iou"] - runs["noisy"]["iou"], "<=", 0.05)}}


def tilted(options: Options) -> Figures:
    """10 minutes from a camera that pitches, rolls and moves smoothly, with frames of 160x96."""

    def recorded(clips: int, seed: int) -> Path:
        name = f"tilted-{clips}-seed{seed}-{source_hash('whatwhere.sim.rooms')}"
        return cached_recording(name, lambda out: simulate("rooms", out, clips=clips, seed=seed, settings=TILTED))

    test = Recording.open(recorded(40 if options.quick else 286, FIRST_TEST_SEED + options.seed))
    figures = _scored(recorded(200 if options.quick else 1500, TRAINING_SEED), test, options)
    return figures | {"targets": {"iou": target(figures["iou"], ">=", 0.55)}}


def jittered(poses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One clip's poses, each with a robot's usual noise."""
    noisy, step = poses.copy(), np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1).mean()
    noisy[:, :3, :3] @= Rotation.from_rotvec(rng.normal(0, TURN_NOISE, (len(poses), 3))).as_matrix()
    noisy[:, :3, 3] += rng.normal(0, STEP_NOISE * step, (len(poses), 3))
    return noisy


def _scored(recording: Path, test: Recording, options: Options) -> Figures:
    model, training = trained(recording, minutes=1.5 if options.quick else 10)
    return asdict(evaluate(test, Segmenter.load(model), predictions=0).single_images) | {"training": asdict(training)}


def _with_pose_noise(source: Path, out: Path) -> None:
    """Clips that share the source's images."""
    rng = np.random.default_rng(0)
    for listing in sorted(source.glob("*/transforms.json")):
        document, folder = json.loads(listing.read_text()), out / listing.parent.name
        poses = jittered(np.array([frame["transform_matrix"] for frame in document["frames"]]), rng)
        document["frames"] = [
            {"file_path": frame["file_path"], "transform_matrix": pose.tolist()}
            for frame, pose in zip(document["frames"], poses, strict=True)
        ]
        folder.mkdir(parents=True)
        (folder / "images").symlink_to(listing.parent / "images")
        (folder / listing.name).write_text(json.dumps(document))
