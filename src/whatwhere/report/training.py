"""The report that `train` leaves beside a model."""

from pathlib import Path

from whatwhere.discovery.health import Health, Trial
from whatwhere.discovery.model import recipe_name
from whatwhere.discovery.train import TrainingResult
from whatwhere.report.page import Section, write_page
from whatwhere.report.pictures import Picture, depth_picture, forecast_pictures, overlay
from whatwhere.report.plots import curves

SHOWN_TRIALS = 8


def health_rows(health: Health) -> list[tuple[str, str]]:
    """A label and a formatted value for each sign of learning."""
    rows = [
        ("Objects per image", f"{health.objects_per_image:.1f}"),
        ("Pixels called objects", f"{health.object_share:.1%}"),
    ]
    if health.depth_spread is not None:
        rows.append(("Spread of depth within an image", f"{health.depth_spread:.0%} of its median"))
        rows.append(("Next-frame error", f"{health.error_ratio:.0%} of copying the last frame"))
    return rows


def _pictures(trial: Trial) -> dict[str, Picture]:
    row = {"Image": trial.current, "Objects": overlay(trial.current, trial.found.masks)}
    if trial.forecast is None or trial.following is None or trial.found.depth is None:
        return row
    return row | {"Depth": depth_picture(trial.found.depth)} | forecast_pictures(trial.forecast, trial.following)


def write_training_report(path: Path, result: TrainingResult, *, source: str) -> None:
    """A page of the run's health, pictures, curves and settings. `source` names the recording."""
    config = result.segmenter.config
    pictures = [_pictures(trial) for trial in result.trials[:SHOWN_TRIALS]]
    run = [
        ("Recording", source),
        ("Recipe", recipe_name(config.recipe)),
        ("Working size", f"{config.camera.width}x{config.camera.height}"),
        ("Typical depth", "unknown" if config.still_camera else f"{config.scale:.3g}"),
        ("Frame spacing", str(config.stride)),
    ]
    for last in result.history[-1:]:
        run.append(("Training", f"{last['step']:.0f} steps in {last['seconds'] / 60:.1f} minutes"))
    near = "" if config.still_camera else " In depth, bright is near."
    sections = [
        Section(
            "Health",
            f"Measured without ground truth on {len(result.trials)} random frames of the training recording.",
            table=health_rows(result.health),
        ),
        Section("What it sees", "Each row comes from the one image." + near, grid=pictures),
        Section("Curves", "Loss terms and other figures against the minutes of training.", curves(result.history)),
        Section("Run", table=run),
    ]
    write_page(
        path, "whatwhere training report", sections, failures=result.health.failures, notices=result.health.notices
    )
