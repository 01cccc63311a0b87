"""What an object can be taught from: a mesh, a built-in object or a recording."""

import os
from collections.abc import Sequence
from pathlib import Path

from whatwhere.errors import WhatwhereError
from whatwhere.recognition.capture.lesson import Lesson
from whatwhere.recordings.check.verdict import require_agreement
from whatwhere.recordings.native import TRANSFORMS
from whatwhere.recordings.recording import Recording
from whatwhere.render.mesh_files import MESH_SUFFIXES, Units, load_mesh
from whatwhere.render.objects import OBJECTS, built_in_object
from whatwhere.render.scene import Instance

Source = str | os.PathLike[str] | Recording | Sequence[Instance] | Lesson


def default_name(source: Source) -> str:
    """A file's stem or a folder's name. A transforms.json goes by its folder."""
    if isinstance(source, Recording) and len(source.clips) == 1 and source.clips[0].transforms is not None:
        source = source.clips[0].transforms
    if not isinstance(source, str | os.PathLike):
        raise WhatwhereError("Give the object a name: its source has no file to take one from.")
    path = Path(os.path.abspath(source))
    return path.parent.name if path.name == TRANSFORMS else path.name if path.is_dir() else path.stem


def open_source(source: Source, units: Units | None = None) -> Recording | Sequence[Instance]:
    """A recording, or a mesh's parts. A path that exists comes before a built-in object of the same name."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.suffix.lower() in MESH_SUFFIXES and not path.is_dir():
            return load_mesh(path, units=units)
        if path.exists():
            source = Recording.open(path)
        elif str(source) in OBJECTS:
            source = built_in_object(str(source))
        else:
            raise WhatwhereError(f"{path} does not exist, and is not a built-in object: {', '.join(OBJECTS)}.")
    is_mesh = isinstance(source, Sequence) and len(source) > 0 and all(isinstance(part, Instance) for part in source)
    if isinstance(source, Lesson) or not (is_mesh or isinstance(source, Recording)):
        raise WhatwhereError(f"A source is a path, a Recording or a mesh's instances, not {type(source).__name__}.")
    if units is not None:
        raise WhatwhereError("Units apply only to a mesh file. A recording keeps the units of its poses.")
    return source


def lesson_from(
    source: Source, *, box: Sequence[float] | None, box_frame: str | int | None, units: Units | None, check: bool = True
) -> Lesson:
    """Masked views of the object, and samples of its surface."""
    if box is None and box_frame is not None:
        raise WhatwhereError("A box's frame was given without a box.")
    if isinstance(source, Lesson):
        return source
    opened = open_source(source, units)
    if isinstance(opened, Recording):
        from whatwhere.recognition.capture.recording import lesson_from_recording

        if check:
            require_agreement(opened)
        return lesson_from_recording(opened, box=box, box_frame=box_frame)
    if box is not None:
        raise WhatwhereError("A box marks the object in a recording's frame. A mesh needs none.")
    from whatwhere.recognition.capture.mesh import lesson_from_mesh

    return lesson_from_mesh(opened)
