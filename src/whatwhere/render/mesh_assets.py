"""The files that a mesh names. trimesh passes over one that is missing, so they are found and read here."""

import io
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import numpy as np
from PIL import Image
from trimesh.util import decode_text

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.images import as_image, resize_image
from whatwhere.recordings.limits import PIXEL_LIMITS, check_pixels
from whatwhere.recordings.paths import as_on_disk
from whatwhere.render.texture import Texture

LARGEST_TEXTURE = 2048  # pixels


@dataclass(frozen=True)
class Assets:
    """Files named relative to a folder, perhaps on another operating system."""

    folder: Path

    def find(self, name: str) -> Path | None:
        """Where the name says, whatever its slashes and case, or else the file of that name in the folder itself."""
        name = name.strip().strip('"').replace("\\", "/")
        for written in (PurePosixPath(name), PurePosixPath(unquote(name))):
            for parts in (written.parts, (written.name,)):
                if (path := as_on_disk(self.folder.joinpath(*parts))).is_file():
                    return path
        return None

    def require(self, name: str) -> Path:
        """The same, for a file that must be there."""
        if (path := self.find(name)) is None:
            raise WhatwhereError(f"it names the file {name.strip()}, which is missing from {self.folder}")
        return path

    def __getitem__(self, name: str) -> bytes:
        """A file's contents. This is how trimesh asks."""
        return self.require(name).read_bytes()

    def texture(self, name: str) -> Texture:
        """An image file as a texture."""
        try:
            return as_texture(Image.open(io.BytesIO(self[name])))
        except Image.DecompressionBombError as error:
            raise WhatwhereError(f"its texture {name.strip()} is too large. {PIXEL_LIMITS}") from error
        except (OSError, SyntaxError, ValueError) as error:
            raise WhatwhereError(f"its texture {name.strip()} is damaged or not an image") from error


def as_texture(image: Image.Image) -> Texture:
    """Surfaces are opaque, so alpha is dropped."""
    check_pixels(*image.size, "its texture")
    pixels = as_image(image if image.mode.startswith("I") else np.array(image.convert("RGB")))
    height, width = pixels.shape[:2]
    return Texture.from_image(resize_image(pixels, min(width, LARGEST_TEXTURE), min(height, LARGEST_TEXTURE)))


def as_text(data: bytes) -> str:
    """Text in any common encoding, with no byte order mark and with Unix line ends."""
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        # A few accented letters are too little for a guess, and nearly always come from Windows.
        western = data.decode("cp1252", errors="replace")
        text = western if all(letter.isascii() or "À" <= letter <= "ÿ" for letter in western) else decode_text(data)
    return text.replace("\r\n", "\n").replace("\r", "\n")
