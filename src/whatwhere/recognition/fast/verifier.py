import math


def known_odds(c, usual):
    return (
        4 * (math.log(0.035 + usual.along) - math.log(c.along_error / 2 + c.across_error))
        + 6 * (c.edge_agreement - 0.8)
        + 10 * (min(c.covered, c.supported) - 0.85)
        - 30 * c.cast
        + 4
    )
