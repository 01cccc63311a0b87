"""Pictures as an MP4 video."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.stream import VideoStream
from jaxtyping import UInt8

from whatwhere.drafts import Draft
from whatwhere.errors import WhatwhereError
from whatwhere.recordings.clip import Frame
from whatwhere.recordings.images import resize_image

UNTIMED_RATE = Fraction(10)  # Frames a second, for frames that have no times.
SLOWEST, FASTEST = 0.01, 1000
TICK = 0.001  # Seconds. Some containers round their times to this.
LONGEST_SIDE = 4096  # Players refuse more.
BT601 = 6  # FFmpeg's number for the colour matrix that it converts with. Untagged, players guess by the size.
# In order of preference; not every build of FFmpeg has H.264. Looking at no later frame keeps memory flat.
CODECS = {"libx264": {"preset": "superfast", "tune": "zerolatency", "crf": "21"}, "mpeg4": {"qmax": "4"}}


def frame_rate(frames: Sequence[Frame]) -> Fraction:
    """The mean number of frames a second."""
    start, end = frames[0].time, frames[-1].time
    if start is None or end is None or end <= start:
        return UNTIMED_RATE
    steps = len(frames) - 1
    rate = min(max(steps / (end - start), SLOWEST), FASTEST)
    usual = [Fraction(max(round(rate), 1) * 1000, per) for per in (1000, 1001)]
    nearest = min(usual, key=lambda each: abs(each - rate))
    return nearest if abs(steps / nearest - (end - start)) <= TICK else Fraction(rate).limit_denominator(1001)


class VideoFile(Draft):
    """It has the first picture's size, and an odd side gets one more pixel. Other pictures are fitted into that."""

    def __init__(self, path: str | Path, rate: Fraction | int = UNTIMED_RATE) -> None:
        super().__init__(path)
        self._rate, self._count = Fraction(rate), 0
        self._stream: VideoStream | None = None

    def add(self, picture: UInt8[np.ndarray, "h w 3"]) -> None:
        """The next frame, in RGB."""
        with self._reporting():
            if self._stream is None:
                self._stream = self._start(picture)
            frame = av.VideoFrame.from_ndarray(_fitted(picture, self._stream.width, self._stream.height), "rgb24")
            frame.pts = self._count
            self._container.mux(self._stream.encode(frame))
        self._count += 1

    def _start(self, picture: np.ndarray) -> VideoStream:
        zoom = min(LONGEST_SIDE / max(picture.shape[:2]), 1)
        height, width = (max(round(side * zoom), 1) for side in picture.shape[:2])
        codec = next(name for name in CODECS if name in av.codecs_available)
        self._container = av.open(str(self._hidden.absolute()), "w", format="mp4")
        stream = self._container.add_stream(codec, self._rate, CODECS[codec])
        assert isinstance(stream, VideoStream)
        # Players need colour at half the resolution, and so even sides.
        stream.pix_fmt, stream.width, stream.height = "yuv420p", width + width % 2, height + height % 2
        stream.codec_context.colorspace = BT601
        return stream

    def _finish(self) -> None:
        if self._stream is None:
            raise WhatwhereError(f"Cannot write {self.path}: a video needs at least one picture.")
        self._container.mux(self._stream.encode())
        self._container.close()

    def _release(self) -> None:
        if self._stream is not None:
            with suppress(av.FFmpegError):
                self._container.close()
        super()._release()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        with super()._reporting():
            try:
                yield
            except av.FFmpegError as error:
                raise OSError(error.errno, error.strerror) from error


def _fitted(picture: np.ndarray, width: int, height: int) -> np.ndarray:
    """At its own shape, in the top left corner."""
    rows, columns = picture.shape[:2]
    if 0 <= width - columns <= 1 and 0 <= height - rows <= 1:
        return cv2.copyMakeBorder(picture, 0, height - rows, 0, width - columns, cv2.BORDER_REPLICATE)
    zoom = min(width / columns, height / rows)
    columns, rows = max(round(columns * zoom), 1), max(round(rows * zoom), 1)
    return np.pad(resize_image(picture, columns, rows), ((0, height - rows), (0, width - columns), (0, 0)))
