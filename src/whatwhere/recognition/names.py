"""Objects' names as folder names that are safe and distinct on every file system."""

import re
import unicodedata
from urllib.parse import unquote

from whatwhere.errors import WhatwhereError

LONGEST_FOLDER_NAME = 255  # Bytes.
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|(com|lpt)\d")


def folder_name(name: str) -> str:
    """`mug` stays `mug`, `Mug` becomes `+mug`, and `a/b` becomes `a%2fb`."""
    if not isinstance(name, str) or not name.strip():
        raise WhatwhereError(f"An object's name must be text that is not blank, not {name!r}.")
    folder = "".join(map(_spell, name))
    if _RESERVED_ON_WINDOWS.fullmatch(folder) or folder.startswith("-"):
        folder = _escape(folder[0]) + folder[1:]
    if len(folder.encode()) > LONGEST_FOLDER_NAME:
        raise WhatwhereError(f"The name {name[:40]!r}... is too long for a folder. Choose a shorter one.")
    return folder


def object_name(folder: str) -> str:
    """The inverse of `folder_name`. A folder that someone has named by hand reads as it is written."""
    try:
        return unquote(re.sub(r"\+([a-z])", lambda match: match[1].upper(), folder), errors="surrogatepass")
    except UnicodeDecodeError:
        return folder


def _spell(letter: str) -> str:
    if "A" <= letter <= "Z":
        return "+" + letter.lower()
    # Some file systems fold case or split off accents, so only letters that neither changes are kept.
    stable = letter.casefold() == letter == unicodedata.normalize("NFKD", letter)
    return letter if letter in "_-" or (letter.isalnum() and stable) else _escape(letter)


def _escape(letter: str) -> str:
    return "".join(f"%{byte:02x}" for byte in letter.encode(errors="surrogatepass"))
