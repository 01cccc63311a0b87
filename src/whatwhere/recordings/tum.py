"""Sequences of the TUM RGB-D benchmark: lists of timed images, and a trajectory on the same clock."""

import os
import re
from pathlib import Path

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.clip import frame_names
from whatwhere.recordings.distortion import Distortion
from whatwhere.recordings.footage import NO_LENS, Footage, file_shot, present
from whatwhere.recordings.images import image_size
from whatwhere.recordings.lens import Lens, opencv_camera
from whatwhere.recordings.paths import as_on_disk
from whatwhere.recordings.reading import Reading
from whatwhere.recordings.sidecar import find_table
from whatwhere.recordings.text import data_lines, numbers

IMAGE_LIST = "rgb.txt"
DEPTH_LIST = "depth.txt"
# The benchmark publishes its three colour cameras' calibrations, and each sequence's name says which took it.
SIZE = (640, 480)
CALIBRATIONS = {
    "1": ((517.3, 516.5, 318.6, 255.3), (0.2624, -0.9531, -0.0054, 0.0026, 1.1633)),
    "2": ((520.9, 521.0, 325.1, 249.7), (0.2312, -0.7849, -0.0033, -0.0001, 0.9172)),
    "3": ((535.4, 539.2, 320.1, 247.6), ()),
}


def is_tum(folder: Path) -> bool:
    """Whether a folder is a sequence."""
    return (folder / IMAGE_LIST).is_file()


def tum_footage(folder: Path, reading: Reading) -> Footage:
    """The colour images, with the trajectory that lies beside their list."""
    listed = read_image_list(folder / IMAGE_LIST)
    found, notes = present([path for _, path in listed], folder / IMAGE_LIST, skip_missing=reading.skip_missing)
    listed = [listed[index] for index in found]
    lens = NO_LENS
    named = re.search(r"freiburg([123])", os.path.basename(os.path.abspath(folder)))
    if named and reading.intrinsics is None and reading.fov_degrees is None:
        intrinsics, coefficients = CALIBRATIONS[named[1]]
        lens = Lens(opencv_camera(SIZE, *intrinsics), Distortion("opencv", coefficients))
    size, names = image_size(listed[0][1]), frame_names(path.stem for _, path in listed)
    shots = [file_shot(name, path, size, lens, time) for name, (time, path) in zip(names, listed, strict=True)]
    return Footage(folder, shots, layout="tum", notes=notes, table=find_table(folder))


def read_image_list(path: Path) -> list[tuple[float, Path]]:
    """Each image's time and path, in time order."""
    listed = []
    for place, line in data_lines(path):
        words = re.split(r"\s*[,;\s]\s*", line, maxsplit=1)
        if len(words) < 2:
            raise WhatwhereError(f"{place}: a time and a file name belong here. The file may be cut short.")
        listed.append((numbers(words[:1], place)[0], as_on_disk(path.parent / words[1].replace("\\", "/"))))
    return sorted(listed)
