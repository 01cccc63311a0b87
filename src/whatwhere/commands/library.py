"""`whatwhere library`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tyro.conf import Positional

from whatwhere.commands.console import say
from whatwhere.errors import WhatwhereError


@dataclass(frozen=True)
class Library:
    """List a library's objects, or rename or remove one."""

    folder: Positional[Path]
    """The library."""
    rename: tuple[str, str] | None = None
    """OLD NEW"""
    remove: str = ""
    """The name of an object to delete."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> int:
        from whatwhere.commands.objects import entry_json, shown, size_text
        from whatwhere.recognition import library as libraries

        if self.rename and self.remove:
            raise WhatwhereError("Pass either --rename or --remove, not both.")
        library = libraries.Library(self.folder)
        if not library.folder.is_dir():
            raise WhatwhereError(f"The library {self.folder} does not exist. Add an object with `whatwhere teach`.")
        if self.rename:
            library.rename(*self.rename)
            say(f"Renamed {self.rename[0]!r} to {self.rename[1]!r}.")
        if self.remove:
            library.remove(self.remove)
            say(f"Removed {self.remove!r}.")
        objects: list[dict[str, Any]] = []
        for name in library.names:
            try:
                objects.append(entry_json(library.entry(name)))
            except WhatwhereError as error:
                objects.append({"name": name, "error": str(error)})
        if self.json:
            print(json.dumps({"objects": objects}))
        elif not objects:
            say("The library has no objects.")
        elif not (self.rename or self.remove):
            width = max(len(shown(each["name"])) for each in objects)
            for each in objects:
                facts = each.get("error") or f"{each['recipe']}  {size_text(each['size'])}"
                print(f"{shown(each['name']):{width}}  {facts}")
        return 0
