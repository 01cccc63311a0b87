"""A visit is a few runs of frames from one stretch of a clip. It bounds memory, and reads a video forwards."""

import numpy as np

from whatwhere.discovery.fixed.background import Spans
from whatwhere.discovery.views import Views

SPANS, SPAN_LENGTH = 8, 32
STRETCH = 1000  # Strides. An object may pause for under half of this, and daylight should change little in it.
SHORTEST_CLIP = 32  # Frames. In fewer, a slow object never leaves its place.


def long_clips(views: Views) -> list[int]:
    return [clip for clip in range(views.clip_count) if views.length(clip) >= SHORTEST_CLIP]


def visit(views: Views, rng: np.random.Generator) -> Spans:
    """Runs spread evenly over a random stretch. They overlap if it is short."""
    clips = long_clips(views)
    lengths = np.array([views.length(clip) for clip in clips])
    clip = int(rng.choice(clips, p=lengths / lengths.sum()))
    stretch = min(views.length(clip), STRETCH * views.stride)
    length = int(np.clip(stretch // views.stride // 4, 2, SPAN_LENGTH))
    room = max(stretch - (length - 1) * views.stride, 1)
    starts = rng.integers(views.length(clip) - stretch + 1) + (np.arange(SPANS) + rng.random(SPANS)) * room / SPANS
    indices = np.minimum(starts.astype(int)[:, None] + views.stride * np.arange(length), views.length(clip) - 1)
    spans = np.empty((SPANS, length, views.camera.height, views.camera.width, 3), np.uint8)
    for index in np.unique(indices):
        spans[indices == index] = views.image(clip, int(index))
    return spans
