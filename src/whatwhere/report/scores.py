"""Scores as rows of words and figures."""

from whatwhere.evaluation.evaluate import Scores


def score_rows(scores: Scores) -> list[tuple[str, str]]:
    """A label and a formatted value for each score that is defined."""
    single = scores.single_images
    rows: list[tuple[str, float | None, str]] = [
        ("Images", single.images, "{}"),
        ("ARI-FG", single.ari_fg, "{:.3f}"),
        ("Images left out of ARI-FG for having under two objects", single.ari_fg_undefined or None, "{}"),
        ("IoU", single.iou, "{:.3f}"),
        ("F1 at IoU 0.5", single.f1, "{:.3f}"),
        ("ARI on all pixels", single.ari, "{:.3f}"),
        ("Pixels called objects", single.object_share, "{:.1%}"),
        ("Depth AbsRel", single.abs_rel, "{:.3f}"),
        ("Depth AbsRel on objects", single.abs_rel_objects, "{:.3f}"),
        ("Median bearing error", single.bearing_error_degrees, "{:.2f} degrees"),
        ("Median distance error", single.distance_error, "{:.1%}"),
        ("Objects matched across frames by their codes", single.code_match_rate, "{:.1%}"),
    ]
    if scores.tracks is not None:
        rows += [("Box F1 at IoU 0.5", scores.tracks.f1, "{:.3f}"), ("IDF1 of tracks", scores.tracks.idf1, "{:.3f}")]
    for prediction, note in ((scores.prediction, ""), (scores.prediction_unaligned, ", unaligned")):
        if prediction is not None:
            rows += [
                (f"Next-frame error over copying's{note}", prediction.error_ratio, "{:.3f}"),
                (f"Error on objects over a still world's{note}", prediction.object_error_ratio, "{:.3f}"),
                (f"Yaw-rate error{note}", prediction.yaw_rate_error_degrees, "{:.2f} degrees a frame"),
            ]
    if scores.prediction is not None:
        none = scores.prediction.zero_yaw_rate_error_degrees
        rows.append(("Yaw-rate error of assuming none", none, "{:.2f} degrees a frame"))
    return [(label, form.format(value)) for label, value, form in rows if value is not None]
