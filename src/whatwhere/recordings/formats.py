"""The choice of a reader for a path."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.bop import CAMERAS, bop_footage, is_bop
from whatwhere.recordings.clip import frame_names
from whatwhere.recordings.colmap import MODEL_FILES, colmap_footage, colmap_models
from whatwhere.recordings.folders import image_files, image_footage, visible_entries
from whatwhere.recordings.footage import Footage
from whatwhere.recordings.images import IMAGE_SUFFIXES
from whatwhere.recordings.kitti import is_kitti, kitti_footage
from whatwhere.recordings.kubric import is_kubric, kubric_footage
from whatwhere.recordings.native import TRANSFORMS, native_footage
from whatwhere.recordings.reading import Reading
from whatwhere.recordings.ros.bag import BAG_SUFFIXES, is_bag_folder
from whatwhere.recordings.ros.footage import bag_footage
from whatwhere.recordings.sidecar import TABLE_SUFFIXES, find_table
from whatwhere.recordings.tum import is_tum, tum_footage
from whatwhere.recordings.video import VIDEO_SUFFIXES, video_footage

Reader = Callable[[Reading], Footage]

SPLITS = ("train", "val", "test")  # NeRF's synthetic scenes have a transforms_train.json and so on.
IMAGE_FOLDERS = ("images", "rgb", "color", "frames")
UNREAD_PHOTOS = (".heic", ".heif", ".dng", ".cr2", ".cr3", ".nef", ".arw")
EXPORT = "HEIC and raw photographs are not read: export them as JPEG or PNG."
FOLDER_FORMATS = (
    (is_bop, bop_footage),
    (is_kubric, kubric_footage),
    (is_kitti, kitti_footage),
    (is_tum, tum_footage),
    (is_bag_folder, bag_footage),
)


def read_footage(path: Path, reading: Reading) -> list[Footage]:
    """Each clip of a file or folder."""
    readers = _folder_readers(path) if path.is_dir() else {"": _file_reader(path)}
    if len(readers) > 1 and (reading.poses is not None or reading.masks is not None):
        raise WhatwhereError(f"{path} has {len(readers)} clips, but --poses and --masks are for one. Name its folder.")
    return [replace(read(reading), name=name) for name, read in readers.items()]


def _file_reader(path: Path) -> Reader:
    suffix = path.suffix.lower()
    if path.name in MODEL_FILES and path.parent in colmap_models(path.parent):
        return partial(colmap_footage, [path.parent])
    if path.match("scene_camera_*.json"):
        raise WhatwhereError(f"{path} is one sensor's part of a BOP scene. Name its folder, and choose with --images.")
    if path.name in ("scene_camera.json", "metadata.json", "metadata.yaml", "calib.txt", "rgb.txt"):
        for is_format, read in FOLDER_FORMATS:
            if is_format(path.parent):
                return partial(read, path.parent)
    if suffix == ".json":
        return partial(native_footage, path)
    if suffix in IMAGE_SUFFIXES:
        return lambda _: image_footage([path], path)
    if suffix in VIDEO_SUFFIXES:
        return lambda _: video_footage(path, find_table(path))
    if suffix in BAG_SUFFIXES:
        return partial(bag_footage, path)
    if suffix in UNREAD_PHOTOS:
        raise WhatwhereError(f"Cannot read {path}. {EXPORT}")
    hint = f" If it holds poses, name the images and add --poses {path}." if suffix in TABLE_SUFFIXES else ""
    raise WhatwhereError(
        f"{path} is not a {TRANSFORMS}, an image ({' '.join(IMAGE_SUFFIXES)}), a video ({' '.join(VIDEO_SUFFIXES)}) "
        f"or a bag ({' '.join(BAG_SUFFIXES)}).{hint}"
    )


def _folder_readers(folder: Path) -> dict[str, Reader]:
    if (folder / TRANSFORMS).exists():
        return {"": partial(native_footage, folder / TRANSFORMS)}
    entries = visible_entries(folder)
    if native := [entry for entry in entries if (entry / TRANSFORMS).exists()]:
        return {entry.name: partial(native_footage, entry / TRANSFORMS) for entry in native}
    if reader := _outside_reader(folder):
        return {"": reader}
    if images := image_files(folder):
        unread = {entry.stem for entry in entries if entry.suffix.lower() in UNREAD_PHOTOS}
        unread -= {image.stem for image in images}  # Cameras save a raw file beside each JPEG.
        notes = (f"Left out {len(unread)} of the photographs in {folder}. {EXPORT}",) if unread else ()
        return {"": lambda _: replace(image_footage(images, folder, find_table(folder)), notes=notes)}
    if splits := {split: path for split in SPLITS if (path := folder / f"transforms_{split}.json").is_file()}:
        return {split: partial(native_footage, path) for split, path in splits.items()}
    if reader := _table_reader(folder):
        return {"": reader}
    inner = visible_entries(folder / "sequences") if (folder / "sequences").is_dir() else entries
    found = {entry.name: _outside_reader(entry) or _table_reader(entry) for entry in inner if entry.is_dir()}
    if readers := {name: reader for name, reader in found.items() if reader}:
        return readers
    if videos := [entry for entry in entries if entry.suffix.lower() in VIDEO_SUFFIXES]:
        names = frame_names(video.stem for video in videos) if len(videos) > 1 else [""]
        return dict(zip(names, map(_file_reader, videos), strict=True))
    raise WhatwhereError(
        f"{folder} holds no {TRANSFORMS}, no COLMAP, TUM, KITTI, BOP, Kubric or ROS 2 recording, "
        f"no folders that have one, and no images or videos.{_hint(folder, entries)}"
    )


def _hint(folder: Path, entries: list[Path]) -> str:
    if any(entry.suffix.lower() in UNREAD_PHOTOS for entry in entries):
        return f" {EXPORT}"
    candidates = [listing.parents[1] for listing in islice(folder.glob(f"*/*/{CAMERAS}"), 1)]  # A BOP split.
    candidates += [entry for entry in entries if entry.suffix.lower() in (".json", *BAG_SUFFIXES)]
    candidates += [folder / name for name in IMAGE_FOLDERS if (folder / name).is_dir()]
    return f" To open a part of it, name that: {candidates[0]}" if candidates else ""


def _outside_reader(folder: Path) -> Reader | None:
    for is_format, read in FOLDER_FORMATS:
        if is_format(folder):
            return partial(read, folder)
    return partial(colmap_footage, models) if (models := colmap_models(folder)) else None


def _table_reader(folder: Path) -> Reader | None:
    """A table of poses with images beside it, a folder of them, or one video."""
    if (table := find_table(folder)) is None:
        return None
    for place in (folder, *(folder / name for name in IMAGE_FOLDERS)):
        if images := image_files(place):
            return lambda _: image_footage(images, folder, table)
    videos = [entry for entry in visible_entries(folder) if entry.suffix.lower() in VIDEO_SUFFIXES]
    return (lambda _: video_footage(videos[0], table)) if len(videos) == 1 else None
