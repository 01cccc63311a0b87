"""`whatwhere export`."""

from dataclasses import dataclass
from pathlib import Path

from whatwhere.commands.console import progress, say
from whatwhere.errors import WhatwhereError


@dataclass(frozen=True)
class Export:
    """Write a model's or a library's networks as ONNX files, which run without torch."""

    out: Path
    """Gets segmenter.onnx for a model, and three files for a library or for each of its paper columns."""
    model: Path | None = None
    """A folder that `train` wrote. Without it or --library, a sample that knows only the built-in rooms."""
    library: Path | None = None
    """A folder that `teach` wrote to."""
    size: tuple[int, int] | None = None
    """The width and height of the images to segment, if their shape is not that of the training images."""
    overwrite: bool = False
    """Replace earlier files."""

    def run(self) -> int:
        from whatwhere.commands import files
        from whatwhere.discovery.model import SHIPPED_MODEL
        from whatwhere.discovery.run_folder import check_writable
        from whatwhere.drafts import write_whole
        from whatwhere.exports.onnx_library import library_graphs
        from whatwhere.exports.onnx_segmenter import segmenter_graph
        from whatwhere.recognition.library import Library

        wants_segmenter = self.model is not None or self.library is None
        if self.size is not None and not wants_segmenter:
            raise WhatwhereError("--size is for a segmenter. Pass --model too, or leave it out.")
        graphs = {} if self.library is None else library_graphs(Library(self.library))
        if wants_segmenter:
            graphs["segmenter"] = segmenter_graph(self.model or SHIPPED_MODEL, self.size)
        paths = {self.out / f"{name}.onnx": graph for name, graph in graphs.items()}
        for path in paths:
            check_writable(path.parent)
        files.check_paths([], None, paths, overwrite=self.overwrite)
        if wants_segmenter and self.model is None:
            say(files.SHIPPED_NOTICE)
        with progress("Exporting", len(paths)) as advance:
            for path, graph in paths.items():
                write_whole(path, graph.to_onnx())
                advance()
        say(f"Wrote {next(iter(paths))}." if len(paths) == 1 else f"Wrote {len(paths)} ONNX files to {self.out}.")
        return 0
