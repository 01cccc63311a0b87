"""The largest inputs that are read. Anything larger is refused from its header, before it is decoded."""

from pathlib import Path

from whatwhere.errors import WhatwhereError

MAX_PIXELS = 120_000_000  # Above a 108-megapixel photograph.
MAX_SIDE = 32_766  # The most that OpenCV can remap.
MAX_FRAMES = 1_000_000  # In one clip: nine hours at 30 frames a second.
MAX_TRIANGLES = 10_000_000  # In one mesh. A dense scan of an object has about a million.
MAX_MESH_BYTES = 4 * 10**9  # More than so many triangles take as text.
PIXEL_LIMITS = f"The limits are {MAX_PIXELS // 10**6} megapixels and {MAX_SIDE} pixels a side. Shrink it first."


def check_pixels(width: int, height: int, source: str | Path) -> None:
    """Refuse an image that is too large."""
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise WhatwhereError(f"{source} is {width}x{height}. {PIXEL_LIMITS}")


def check_frames(count: int, source: str | Path) -> None:
    """Refuse a clip that is too long."""
    if count > MAX_FRAMES:
        raise WhatwhereError(f"{source} has more than {MAX_FRAMES:,} frames, which is the limit of a clip. Split it.")


def check_triangles(count: int) -> None:
    """Refuse a mesh that is too dense."""
    if count > MAX_TRIANGLES:
        raise WhatwhereError(f"it has more than {MAX_TRIANGLES:,} triangles, which is the limit. Decimate it first")
