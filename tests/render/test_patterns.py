import numpy as np
import pytest

from whatwhere.render.patterns import PATTERNS, pattern


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_follows_its_seed_and_is_coarse_enough_to_see_from_afar(name):
    image, again, other = (pattern(name, np.random.default_rng(seed)) for seed in (1, 1, 2))
    np.testing.assert_array_equal(image, again)
    assert (image != other).any()
    distant = image.reshape(32, 8, 32, 8, 3).mean((1, 3))
    assert distant.std((0, 1)).max() > max(10, 0.6 * image.std((0, 1)).max())
