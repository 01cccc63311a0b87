"""How well a column predicts its own photographs, each left out in turn. Its evidence is judged against this."""

from dataclasses import replace

import numpy as np

from whatwhere.recognition.capture.lesson import Lesson
from whatwhere.recognition.fast.comparison import Comparison
from whatwhere.recognition.fast.fitting import FINE, fit
from whatwhere.recognition.fast.surface import Surface
from whatwhere.recognition.fast.targets import masked_target
from whatwhere.recognition.fast.verifier import UsualErrors
from whatwhere.recognition.fixation import Retina

HELD_OUT_VIEWS = 12


def usual_errors(surface: Surface, lesson: Lesson) -> UsualErrors:
    """Fit the surface to some of its views, without the palette that each one left."""
    if surface.is_exact:
        return UsualErrors()
    results: list[Comparison] = []
    for index in np.unique(np.linspace(0, len(lesson.views) - 1, HELD_OUT_VIEWS).astype(int)):
        view, directions = lesson.views[index], surface.directions.copy()
        directions[index] *= -1  # The farthest palette is never chosen.
        T_surface_camera = np.array(view.T_world_camera)
        T_surface_camera[:3, 3] -= lesson.centre
        patch = masked_target(Retina(view)).patch(FINE.side)
        results.append(
            fit(replace(surface, directions=directions), np.linalg.inv(T_surface_camera), patch, FINE).comparison
        )
    median = Comparison(*np.median(results, axis=0).tolist())
    return UsualErrors(
        median.along_error, median.across_error, median.cast, median.edge_error, 1 - median.texture_agreement
    )
