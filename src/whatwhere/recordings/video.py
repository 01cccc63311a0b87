"""Video files, decoded on demand."""

import os
import threading
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from jaxtyping import Float64, UInt8

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.clip import LazySequence
from whatwhere.recordings.footage import Footage, Shot
from whatwhere.recordings.limits import check_frames, check_pixels

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".ogv", ".3gp"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".h264", ".hevc", ".mjpeg", ".y4m", ".gif"),
)
OPEN_VIDEOS = 4  # Each holds a file and a decoder's memory, and a data set may have thousands.
RECENT_PIXELS = 2**24  # Of the frames decoded last, kept for threads and windows that step back: about 25 MB...
RECENT_FRAMES = 4  # ...but at least this many.
MISSING_SECONDS = 0.5  # A file that ends this much before its header says is cut short.


@dataclass(frozen=True, eq=False)
class _Video:
    """What a pass over a file's packets finds."""

    path: Path
    times: Float64[np.ndarray, " n"]
    index_of_key: dict[int, int]
    """Each key frame's index by its timestamp. Empty for a raw stream, which is read from its start."""
    torn_at: int | None
    """Where a last packet begins that the file holds only part of."""
    cut_short: bool


def video_footage(path: Path, table: Path | None = None) -> Footage:
    """A video's frames, named by number from 0, with times but no cameras or poses."""
    try:
        video = _scan(path.absolute())
    except av.FFmpegError as error:
        reason = "it is damaged, cut short or not a video" if isinstance(error, av.InvalidDataError) else error.strerror
        raise WhatwhereError(f"Cannot read the video {path}: {reason}.") from error
    height, width = _read(video, 0).shape[:2]  # A codec that cannot be decoded fails now, before any long work.

    def shot(index: int) -> Shot:
        return Shot(f"frame_{index:06d}", partial(_read, video, index), (width, height), time=float(video.times[index]))

    count = len(video.times)
    notes = (f"{path} is cut short. Read the {count} frames that are whole.",) if video.cut_short else ()
    return Footage(path, LazySequence(shot, range(count)), layout="video", notes=notes, table=table)


def _read(video: _Video, index: int) -> UInt8[np.ndarray, "h w 3"]:
    return _decoder(video, os.getpid()).read(index)


@lru_cache(OPEN_VIDEOS)
def _decoder(video: _Video, process: int) -> "_Decoder":
    """One for each process, since a forked one would share the file's position."""
    return _Decoder(video)


class _Decoder:
    """It moves forward, and seeks only to go back beyond its recent frames or to skip past a key frame.

    Frames are counted from key frames, because in some containers only those have trustworthy timestamps.
    """

    def __init__(self, video: _Video) -> None:
        self._video, self._lock, self._converter = video, threading.Lock(), VideoReformatter()
        self._key_stamps, self._key_indices = list(video.index_of_key), list(video.index_of_key.values())
        self._container: InputContainer | None = None
        self._frames: Iterator[tuple[int, av.VideoFrame]] = iter(())
        self._position: int | None = None
        self._recent: dict[int, av.VideoFrame] = {}

    def read(self, index: int) -> UInt8[np.ndarray, "h w 3"]:
        with self._lock:
            try:
                frame = self._recent.get(index) or self._move_to(index)
                pixels = self._converter.reformat(frame, format="rgb24").to_ndarray()
            except av.FFmpegError as error:
                self._close()
                raise WhatwhereError(f"Cannot read frame {index} of {self._video.path}: {error.strerror}.") from error
            return np.rot90(pixels, round(frame.rotation / 90)).copy()

    def __del__(self) -> None:
        self._close()  # A container refers to itself, so it would stay open until the collector runs.

    def _close(self) -> None:
        container, self._container, self._position, self._frames = self._container, None, None, iter(())
        if container is not None:
            container.close()

    def _move_to(self, index: int) -> av.VideoFrame:
        key = bisect_right(self._key_indices, index) - 1
        key_index = self._key_indices[key] if key >= 0 else 0
        if self._position is None or not key_index - 1 <= self._position < index:
            self._restart(key, index)
        while self._position is not None and self._position < index:
            self._advance()
        if self._position != index:
            raise WhatwhereError(f"Cannot read frame {index} of {self._video.path}: the video is cut short or damaged.")
        return self._recent[index]

    def _restart(self, key: int, index: int) -> None:
        # Containers without an index may land late. An earlier key frame, or at worst the start, is then used.
        for start in (*range(key, 0, -1)[:2], None):
            # Opening reads the index of the whole video, so only a return to the start of the stream opens it again.
            if self._container is None or start is None:
                self._close()
                self._container = _open(self._video.path)
            self._frames = _decode(self._container, self._video, None if start is None else self._key_stamps[start])
            self._advance()
            if self._position is not None and self._position <= index:
                return

    def _advance(self) -> None:
        self._position, frame = next(self._frames, (None, None))
        if self._position is not None and frame is not None:
            self._recent.pop(self._position, None)
            self._recent[self._position] = frame
            if len(self._recent) > max(RECENT_FRAMES, RECENT_PIXELS / (frame.width * frame.height)):
                del self._recent[next(iter(self._recent))]


def _open(path: Path) -> InputContainer:
    return av.open(str(path), metadata_errors="replace")


def _decode(container: InputContainer, video: _Video, stamp: int | None) -> Iterator[tuple[int, av.VideoFrame]]:
    stream = container.streams.video[0]
    if stamp is not None:
        container.seek(stamp, stream=stream)
    index = 0 if stamp is None else None
    for packet in container.demux(stream):
        for frame in () if packet.is_corrupt and packet.pos == video.torn_at else stream.decode(packet):
            if frame.key_frame and frame.pts is not None:
                index = video.index_of_key.get(frame.pts, index)
            if index is not None:
                yield index, frame
                index += 1


def _scan(path: Path) -> _Video:
    """Read every packet, without decoding any."""
    with _open(path) as container:
        if not container.streams.video:
            raise WhatwhereError(f"{path} has no video stream.")
        stream = container.streams.video[0]
        if stream.codec_context is None:
            raise WhatwhereError(f"Cannot read the video {path}: its codec is unknown.")
        check_pixels(stream.width, stream.height, path)
        check_frames(stream.frames, path)
        packets: list[tuple[int | None, bool]] = []
        ends: dict[int, int] = {}
        started, torn_at, torn = False, None, False
        for packet in container.demux():
            if not packet.size:
                continue
            torn = packet.is_corrupt
            if packet.pts is not None:  # Of every stream, since sound may outlast the pictures.
                ends[packet.stream_index] = max(ends.get(packet.stream_index, 0), packet.pts + (packet.duration or 0))
            if packet.stream_index == stream.index:
                started = started or packet.is_keyframe  # What comes before the first key frame cannot be decoded.
                if started and not packet.is_discard:
                    packets.append((packet.pts, packet.is_keyframe))
                    check_frames(len(packets), path)
                    torn_at = packet.pos if torn else None
        if torn_at is not None:
            packets.pop()
        if not packets:
            raise WhatwhereError(f"The video {path} has no frames. It may be cut short.")
        stamps = [stamp for stamp, _ in packets if stamp is not None]
        if len(set(stamps)) < len(packets) or stream.time_base is None:
            return _Video(path, np.arange(len(packets)) / float(stream.guessed_rate or 1), {}, torn_at, torn)
        ordered, keys = np.sort(stamps), sorted(stamp for stamp, is_key in packets if is_key and stamp is not None)
        times = (ordered - ordered[0]) * float(stream.time_base)
        end = max(float(end * (container.streams[index].time_base or 0)) for index, end in ends.items())
        early = (container.duration or 0) / av.time_base - end > max(MISSING_SECONDS, np.diff(times).max(initial=0))
        index_of_key = dict(zip(keys, np.searchsorted(ordered, keys).tolist(), strict=True))
        return _Video(path, times, index_of_key, torn_at, torn or early)
