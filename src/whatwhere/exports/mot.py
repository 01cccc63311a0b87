"""Tracks as MOTChallenge text."""

from whatwhere.discovery.segmentation import Segmentation
from whatwhere.drafts import Draft


class MotFile(Draft):
    """A line for each object of each frame. The format counts frames and pixels from 1, and has no header."""

    def add(self, index: int, tracked: Segmentation) -> None:
        """The objects of the frame with this index, counted from 0."""
        for found in sorted(tracked.objects, key=lambda found: found.id):
            x, y, w, h = found.box
            self.write(f"{index + 1},{found.id},{x + 1},{y + 1},{w},{h},{found.score:.6g},-1,-1,-1\n".encode())
