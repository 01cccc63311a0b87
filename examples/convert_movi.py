"""Convert MOVi videos to recordings with their ground truth. It needs tensorflow and tensorflow-datasets.

python examples/convert_movi.py movi_e/128x128 validation 250 movi-e
"""

import sys
from pathlib import Path

import numpy as np

from whatwhere import Recording
from whatwhere.recordings.kubric import axial_depth, kubric_camera, kubric_poses
from whatwhere.recordings.poses import T_AXES_OPENCV
from whatwhere.recordings.truth import TrueObject, Truth
from whatwhere.recordings.writer import write_clip

FRAME_RATE = 12
DATA = "gs://kubric-public/tfds"


def convert(sample: dict, folder: Path) -> None:
    """Write one sample of the data set, given as NumPy arrays."""
    video, instances = sample["video"], sample["instances"]
    camera = kubric_camera(sample["camera"], (video.shape[2], video.shape[1]))
    poses = kubric_poses(sample["camera"], "the camera") @ T_AXES_OPENCV["opengl"]
    recording = Recording.from_arrays(video, camera, poses, times=np.arange(len(video)) / FRAME_RATE)

    near, far = sample["metadata"]["depth_range"]
    distances = sample["depth"][..., 0] / 65535 * (far - near) + near
    paths = [
        kubric_poses({"positions": positions, "quaternions": quaternions}, "an object")
        for positions, quaternions in zip(instances["positions"], instances["quaternions"], strict=True)
    ]
    truths = (
        Truth(
            axial_depth(distances[index], camera),
            sample["segmentations"][index, ..., 0],
            tuple(TrueObject(number, "", "", path[index]) for number, path in enumerate(paths, 1)),
        )
        for index in range(len(video))
    )
    write_clip(folder, recording.clips[0].frames, truths)


def main(name: str, split: str, count: str, out: str) -> None:
    import tensorflow_datasets as tfds

    samples = tfds.load(name, split=split, data_dir=DATA).take(int(count))
    for index, sample in enumerate(tfds.as_numpy(samples)):
        convert(sample, Path(out) / f"{index:05d}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 5 else sys.exit(__doc__)
