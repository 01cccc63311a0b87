"""`check`: good recordings must pass, and each common mistake must be caught and mended."""

import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.results import Figures, Options, data_folder, target
from benchmarks.rough import jittered
from whatwhere import Reading, Recording
from whatwhere.recordings.check.verdict import check as check_recording
from whatwhere.recordings.native import FLIP_AXES, TRANSFORMS
from whatwhere.sim.simulate import simulate, simulate_object

SHIFT = 3
MISTAKES = {
    "inverted": Reading(invert_poses=True),
    "axes": Reading(camera_axes="opencv"),
    "quaternions": Reading(quaternion_order="wxyz"),
    "focal": Reading(focal_scale=0.5),
    "shift": Reading(frame_shift=-SHIFT),
}
"""Each with the reading that undoes it."""
SHOWN = 2.0  # The images show a mistake if the truth has at most half its error, by matches or by outlines.
ROOM_CLIPS = 40
ETH80_CORRUPTED = "5"  # The instance of each class. All 40 objects are checked as stored.


def corrupted(recording: Recording, out: Path, *mistakes: str, seed: int = 0) -> Path:
    """Write transforms.json files with the mistakes, or with `noise`, that refer to the recording's own images."""
    rng = np.random.default_rng(seed)
    for clip in recording.clips:
        frames = clip.frames
        poses = np.array([frame.T_world_camera for frame in frames]) * FLIP_AXES
        if "noise" in mistakes:
            poses = jittered(poses, rng)
        if "axes" in mistakes:
            poses = poses * FLIP_AXES
        if "inverted" in mistakes:
            poses = np.linalg.inv(poses)
        if "quaternions" in mistakes:
            written = Rotation.from_matrix(poses[:, :3, :3]).as_quat(scalar_first=True)
            poses[:, :3, :3] = Rotation.from_quat(written).as_matrix()
        if "shift" in mistakes:
            poses = np.roll(poses, -SHIFT, axis=0)
        scale, folder = 2 if "focal" in mistakes else 1, out / clip.name
        folder.mkdir(parents=True, exist_ok=True)
        entries = []
        for frame, file, pose in zip(frames, clip.files, poses, strict=True):
            camera = frame.camera
            lens = {"fl_x": camera.fx * scale, "fl_y": camera.fy * scale, "cx": camera.cx, "cy": camera.cy}
            entries.append({"file_path": file, "transform_matrix": pose.tolist()} | lens)
        if clip.transforms is not None:
            for entry, stored in zip(entries, json.loads(clip.transforms.read_text())["frames"], strict=True):
                if "mask_path" in stored:
                    entry["mask_path"] = str(clip.transforms.absolute().parent / stored["mask_path"])
        (folder / TRANSFORMS).write_text(json.dumps({"frames": entries}))
    return out


def check(options: Options) -> Figures:
    """The seed draws the simulated sets and the noise."""
    stored, noisy, cases = {}, {}, {}
    with tempfile.TemporaryDirectory() as temporary:
        for name, path, corrupt in _sets(Path(temporary), options):
            recording, copies = Recording.open(path), Path(temporary, "copies", name)
            started = time.monotonic()
            verdict = check_recording(recording)
            seconds = round(time.monotonic() - started, 2)
            stored[name] = {"ok": verdict.ok, "conclusive": verdict.conclusive, "seconds": seconds}
            if corrupt:
                noisy[name] = check_recording(corrupted(recording, copies / "noise", "noise", seed=options.seed)).ok
                for mistake, truth in MISTAKES.items():
                    cases[f"{name} {mistake}"] = _case(corrupted(recording, copies / mistake, mistake), truth)
    shown = [case for case in cases.values() if case["shown"]]
    return {
        "as_stored": stored,
        "ok_with_noise": noisy,
        "mistakes": cases,
        "not_shown": [name for name, case in cases.items() if not case["shown"]],
        "targets": {
            "false_alarms": target(sum(not each["ok"] for each in stored.values()), "<=", 0),
            "false_alarms_with_noise": target(sum(not ok for ok in noisy.values()), "<=", 0),
            "caught": target(sum(case["caught"] for case in shown), ">=", len(shown)),
            "mended": target(sum(case["mended"] for case in shown), ">=", len(shown)),
        },
    }


def _case(path: Path, truth: Reading) -> Figures:
    verdict = check_recording(path)
    gain = max((gain for gain, _ in verdict.trial.gains(truth)), default=1.0) if verdict.trial else 1.0
    return {
        "error_over_truth": round(gain, 2),
        "shown": gain >= SHOWN,
        "caught": not verdict.ok,
        "advice": " ".join(verdict.to_json()["options"] or ()),
        "exact": verdict.mended == truth,
        "mended": verdict.mended is not None and check_recording(path, verdict.mended).ok,
    }


def _sets(folder: Path, options: Options) -> Iterator[tuple[str, Path, bool]]:
    """Each set's name and path, and whether to corrupt it."""
    for name in ("kitchen", "kitti", "colmap"):
        yield name, data_folder(name), True
    for path in sorted(data_folder("eth80").glob("*[0-9]"))[: 5 if options.quick else None]:
        yield f"eth80/{path.name}", path, path.name.endswith(ETH80_CORRUPTED)
    for world, textures in (("rooms", None), ("dim-rooms", data_folder("textures"))):
        simulate(world, folder / world, clips=ROOM_CLIPS, seed=options.seed, textures=textures, quiet=True)
        yield world, folder / world, True
    for world in ("single", "table"):
        simulate_object(world, folder / world, "mug", seed=options.seed, quiet=True)
        yield world, folder / world, True
