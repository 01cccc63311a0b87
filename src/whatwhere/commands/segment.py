"""`whatwhere segment`."""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from whatwhere.commands.reading import AS_STORED, ReadingOptions


@dataclass(frozen=True)
class Segment:
    """Find object masks, depth and 3D positions in each image alone."""

    input: Positional[Path]
    """An image, a folder of images, a video or a recording."""
    out: Path
    """Gets STEM.masks.png, STEM.depth.npy, STEM.json and STEM.overlay.png for each frame."""
    model: Path | None = None
    """A folder that `train` wrote. The default is a sample that knows only the built-in rooms."""
    track: bool = False
    """Keep each object's id from frame to frame, and write the tracks to tracks.txt in MOTChallenge's format."""
    coco: bool = False
    """Write all masks to coco.json."""
    ply: bool = False
    """Write a coloured point cloud to cloud.ply, in the world's frame if the recording has poses."""
    video: bool = False
    """Write the overlays to overlay.mp4."""
    compress: bool = False
    """Compress the overlay images, to about half. That can take as long as the network does."""
    overwrite: bool = False
    """Replace earlier results. Inputs are never replaced."""
    reading: ReadingOptions = AS_STORED

    def run(self) -> int:
        from whatwhere.commands.segmenting import segment

        segment(self)
        return 0
