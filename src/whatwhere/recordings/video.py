"""Video files, decoded on demand."""

import threading
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np
from jaxtyping import UInt8

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.clip import LazySequence
from whatwhere.recordings.footage import Footage, Shot
from whatwhere.recordings.limits import check_frames, check_pixels

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".ogv", ".3gp"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".h264", ".hevc", ".mjpeg", ".y4m", ".gif"),
)


def video_footage(path: Path, table: Path | None = None) -> Footage:
    """A video's frames, named by number from 0, with times but no cameras or poses."""
    video = _Video(path)
    height, width = video.read(0).shape[:2]  # A codec that cannot be decoded fails now, before any long work.

    def shot(index: int) -> Shot:
        return Shot(f"frame_{index:06d}", partial(video.read, index), (width, height), time=float(video.times[index]))

    return Footage(path, LazySequence(shot, range(len(video.times))), layout="video", table=table)


class _Video:
    """One decoder that moves forward, and seeks only to go back or to skip past a key frame.

    Frames are counted from key frames, because in some containers only those have trustworthy timestamps.
    """

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._lock = threading.Lock()
        try:
            self.times, self._index_of_key = _scan(self._path)
        except av.FFmpegError as error:
            raise WhatwhereError(f"Cannot read the video {path}: {error.strerror}.") from error
        self._key_stamps, self._key_indices = list(self._index_of_key), list(self._index_of_key.values())
        self._frames: Iterator[tuple[int, av.VideoFrame]] = iter(())
        self._current: tuple[int, av.VideoFrame] | None = None

    def read(self, index: int) -> UInt8[np.ndarray, "h w 3"]:
        with self._lock:
            try:
                frame = self._move_to(index)
                pixels = frame.to_ndarray(format="rgb24")
            except av.FFmpegError as error:
                self._current = None
                raise WhatwhereError(f"Cannot read frame {index} of {self._path}: {error.strerror}.") from error
            return np.rot90(pixels, round(frame.rotation / 90)).copy()

    def _move_to(self, index: int) -> av.VideoFrame:
        key = bisect_right(self._key_indices, index) - 1
        key_index = self._key_indices[key] if key >= 0 else 0
        if self._current is None or not key_index - 1 <= self._current[0] <= index:
            self._restart(key, index)
        while self._current is not None and self._current[0] < index:
            self._current = next(self._frames, None)
        if self._current is None:
            raise WhatwhereError(f"Cannot read frame {index} of {self._path}: the video is cut short or damaged.")
        return self._current[1]

    def _restart(self, key: int, index: int) -> None:
        # Containers without an index may land late. An earlier key frame, or at worst the start, is then used.
        for start in (*range(key, 0, -1)[:2], None):
            self._frames = self._decode(None if start is None else self._key_stamps[start])
            self._current = next(self._frames, None)
            if self._current is not None and self._current[0] <= index:
                return

    def _decode(self, stamp: int | None) -> Iterator[tuple[int, av.VideoFrame]]:
        with av.open(str(self._path), metadata_errors="replace") as container:
            stream = container.streams.video[0]
            if stamp is not None:
                container.seek(stamp, stream=stream)
            index = 0 if stamp is None else None
            for frame in container.decode(stream):
                if frame.key_frame and frame.pts is not None:
                    index = self._index_of_key.get(frame.pts, index)
                if index is not None:
                    yield index, frame
                    index += 1


def _scan(path: Path) -> tuple[np.ndarray, dict[int, int]]:
    """Each frame's time in seconds, and each key frame's index by its timestamp, without decoding."""
    with av.open(str(path), metadata_errors="replace") as container:
        if not container.streams.video:
            raise WhatwhereError(f"{path} has no video stream.")
        stream = container.streams.video[0]
        if stream.codec_context is None:
            raise WhatwhereError(f"Cannot read the video {path}: its codec is unknown.")
        check_pixels(stream.width, stream.height, path)
        check_frames(stream.frames, path)
        stamps, keys, count, started = [], [], 0, False
        for packet in container.demux(stream):
            started = started or packet.is_keyframe  # What comes before the first key frame cannot be decoded.
            if started and packet.size and not packet.is_discard:
                count += 1
                check_frames(count, path)
                if packet.pts is not None:
                    stamps.append(packet.pts)
                    if packet.is_keyframe:
                        keys.append(packet.pts)
        if count == 0:
            raise WhatwhereError(f"The video {path} has no frames.")
        if len(set(stamps)) < count or stream.time_base is None:  # A raw stream, which is read from its start.
            return np.arange(count) / float(stream.guessed_rate or 1), {}
        ordered = np.sort(stamps)
        keys.sort()
        times = (ordered - ordered[0]) * float(stream.time_base)
        return times, dict(zip(keys, np.searchsorted(ordered, keys).tolist(), strict=True))
