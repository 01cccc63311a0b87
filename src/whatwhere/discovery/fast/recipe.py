"""The fast recipe's tuned constants."""

from dataclasses import dataclass, field, replace

from whatwhere.discovery.search.settings import SearchSettings


@dataclass(frozen=True)
class FastRecipe:
    pixels: int = 128 * 128
    """Larger frames are shrunk to about this many pixels."""
    channels: tuple[int, ...] = (32, 48, 96, 128)
    """Of the U-Net, from half the image's size down to a sixteenth."""
    context: bool = True
    """The U-Net knows each pixel's ray and sees the whole image, as depth needs. Without, it can learn from crops."""
    imagination_channels: tuple[int, ...] = (16, 24, 32)
    imagination_downscale: int = 4
    enough_coverage: float = 0.4
    """A surface that comes nearer is spread thin by warping, but is still a better guess than imagination."""
    code_size: int = 16
    yaw_bins: int = 120
    object_threshold: float = 0.3
    """Probability from which a pixel belongs to an object."""

    batch: int = 12
    learning_rate: float = 4e-3
    weight_decay: float = 0.03
    warm_up: float = 0.01
    """Shares of the budget in which the learning rate rises..."""
    cool_down: float = 0.6
    """...and falls."""

    search: SearchSettings = field(default_factory=SearchSettings)
    searches_per_step: float = 1.2
    """While search and learning take turns. Other processes search as many as they can."""
    guided_from: float = 0.06
    """Share of the budget from which the network guides the search..."""
    search_until: float = 0.88
    """...and at which searching ends."""
    most_passes: float = 12.0
    """How often a short recording is searched."""
    recent_share: float = 0.6
    """Batches come from this newest share of all lessons, since lessons improve as the network does."""
    most_lessons: int = 8000

    paste_chance: float = 0.5
    few_frames: int = 1500
    """The further a recording falls short of this many frames, the more of its lessons are seen from a new angle."""
    most_turn: float = 0.2
    """Of those new angles, in radians..."""
    most_zoom: float = 0.25
    """...and in log scale."""
    colour_jitter: float = 0.12
    mask_weight: float = 8.0
    vote_weight: float = 0.5
    depth_weight: float = 2.0
    code_weight: float = 0.1
    shape_weight: float = 0.1
    yaw_weight: float = 0.1

    predict_every: int = 12
    """Steps between those that add the paper's prediction objective."""
    triplets: int = 2
    prediction_weight: float = 1e-3

    def without_depth(self) -> "FastRecipe":
        """For a camera that does not travel."""
        return replace(self, depth_weight=0.0, prediction_weight=0.0, yaw_weight=0.0)

    def on_crops(self, pixels: int, side: int) -> "FastRecipe":
        """For squares cut from a fixed camera's frames of `pixels`.

        They are cheap, and only pasting makes crowds. Its figures need not be rigid, so their shapes tell little.
        """
        batch = max(round(self.batch * self.pixels / side**2 / 4) * 4, 8)
        return replace(
            self, pixels=pixels, context=False, batch=batch, searches_per_step=2.0, paste_chance=0.6, shape_weight=0.0
        )

    def on_gpu(self) -> "FastRecipe":
        """Batches that fill a GPU. Prediction steps, which wait for the host, are larger and rarer.

        It goes over its lessons so often that more frames count as few.
        """
        return replace(
            self,
            batch=4 * self.batch,
            few_frames=8 * self.few_frames,
            triplets=2 * self.triplets,
            predict_every=2 * self.predict_every,
        )
