"""The search's tuned constants. Errors run from 0 (a match) to 1; lengths are in working pixels."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SearchSettings:
    reach: int = 3
    """Frames compared on either side."""
    noise_tolerance: float = 5.0
    """A colour difference counts in full at this many times what the still world leaves in plain places..."""
    contrast_tolerance: float = 4.0
    """...plus this many times what it leaves at edges of the pixel's contrast."""
    least_tolerance: float = 3.0
    """In grey levels."""
    worse_side: float = 0.4
    """Weight of the worse of past and future."""
    shadow: float = 0.5
    """The error of a pixel that is only darker than its match."""

    planes: int = 32
    plane_step: float = 0.055
    plane_jump: float = 0.55
    depth_prior: float = 0.05
    """The most that a plane pays for disagreeing with the network."""

    seed_error: float = 0.3
    """Unexplained error from which a body is looked for."""
    seed_worse_side: float = 0.4
    seed_shadow: float = 0.2
    """As above, for choosing seeds, which should not be spent on shadows."""
    failures: int = 4
    """Seeds in a row that may yield no body before the search stops."""
    fastest: int = 6
    """Pixels a frame, beyond what the camera's motion gives."""
    fit_pixels: int = 120
    growths: int = 3
    still_bias: float = 0.04
    least_area: int = 10
    least_gain: float = 0.05
    """Mean error that a body must remove from its region..."""
    least_share: float = 0.16
    """...and the share of the region's error."""
    least_total: float = 2.5
    """...and its sum over the region."""
    proposed_discount: float = 0.4
    """Those three are multiplied by this for a body that the network proposed."""
    least_departure: float = 0.2
    """The mean error removed, times the pixels by which a body strays from any still point's path..."""
    proposed_departure: float = 0.1
    """...and the share of that asked of a proposed body."""
    merge_loss: float = 0.06
    """Mean error that the smaller of two touching bodies may gain by sharing one motion."""

    panel_bias: float = 0.02
    """Mean error that a body must remove from a plain panel's outline to take it in..."""
    small_panel_bias: float = 0.3
    """...plus this over the panel's side..."""
    cut_panel_bias: float = 0.45
    """...plus this times the share of its outline that is the frame's border, as the sky's and the ground's is..."""
    enclosure: float = 0.22
    """...less this times the share that the body lies along."""
    panel_doubt: float = 0.05
    """A panel that falls short by less is left nearly untaught."""

    smoothing: float = 6.0
    smoothing_edge: float = 3.0
    """Colour step, in plain places' tolerances, that smoothing does not cross."""
    colour_weight: float = 0.06
    network_weight: float = 0.025
    """Error that one unit of log odds from the colours, or from the network, is worth."""
    clear_margin: float = 0.12
    """Lead over the next hypothesis at which a label is taught at full weight."""
