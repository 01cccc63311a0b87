"""Masks as a COCO data set of instances."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Integer

from whatwhere.discovery.segmentation import FoundObject, Segmentation
from whatwhere.drafts import Draft

CATEGORY = {"id": 1, "name": "object", "supercategory": "object"}  # Discovery names nothing.


class CocoFile(Draft):
    """Images and annotations are numbered from 1. With `tracked`, each annotation has its object's id as `track_id`."""

    def __init__(self, path: str | Path, *, tracked: bool = False) -> None:
        super().__init__(path)
        self._tracked = tracked
        self._images = self._annotations = 0

    def __enter__(self) -> Self:
        super().__enter__()
        # The format keeps two lists, so one waits on disk until the other has ended.
        with self._reporting():
            self._waiting = tempfile.TemporaryFile(dir=self.path.parent)
        head = json.dumps({"info": {"description": "Found by whatwhere"}, "licenses": [], "categories": [CATEGORY]})
        self.write(f'{head[:-1]}, "annotations": ['.encode())
        return self

    def add(self, file_name: str, found: Segmentation) -> None:
        """One image and its objects."""
        height, width = found.masks.shape
        self._images += 1
        with self.writing() as file:
            self._waiting.write(_item(self._images, {"file_name": file_name, "width": width, "height": height}))
            for each in found.objects:
                runs = run_lengths(found.masks, each)
                fields = {
                    "image_id": self._images,
                    "category_id": CATEGORY["id"],
                    "segmentation": {"size": [height, width], "counts": compress(runs)},
                    "area": sum(runs[1::2]),
                    "bbox": list(each.box),
                    "iscrowd": 0,
                    "score": round(each.score, 6),
                }
                self._annotations += 1
                file.write(_item(self._annotations, fields | {"track_id": each.id} if self._tracked else fields))

    def _finish(self) -> None:
        self.write(b'\n], "images": [')
        self._waiting.seek(0)
        shutil.copyfileobj(self._waiting, self._file)
        self.write(b"\n]}\n")

    def _release(self) -> None:
        with self._waiting:
            super()._release()


def run_lengths(masks: Integer[np.ndarray, "h w"], found: FoundObject) -> list[int]:
    """The lengths of the runs off and on the object, in turn, down one column after another."""
    left, _, width, _ = found.box
    inside = (masks[:, left : left + width] == found.id).ravel("F")
    changes = left * len(masks) + np.flatnonzero(np.diff(inside, prepend=False, append=False))
    runs: list[int] = np.diff(changes, prepend=0, append=masks.size).tolist()
    return runs if runs[-1] else runs[:-1]


def compress(runs: list[int]) -> str:
    """COCO's text for runs: from the fourth on, the change since the last of its kind, in signed groups of 5 bits."""
    letters = bytearray()
    for n, run in enumerate(runs):
        rest, more = run - runs[n - 2] if n > 2 else run, True
        while more:
            rest, group = divmod(rest, 32)
            more = rest != (-1 if group >= 16 else 0)
            letters.append(ord("0") + group + 32 * more)
    return letters.decode()


def _item(number: int, fields: dict[str, Any]) -> bytes:
    return (("\n" if number == 1 else ",\n") + json.dumps({"id": number} | fields)).encode()
