import subprocess
import sys

import pytest

import whatwhere


def test_importing_the_package_leaves_torch_unloaded():
    script = "import sys, whatwhere; whatwhere.__version__; whatwhere.WhatwhereError; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", sorted(set(whatwhere.__all__) - {"__version__"}))
def test_exports_resolve(name):
    assert getattr(whatwhere, name).__name__ == name
    assert name in dir(whatwhere)


def test_a_misspelt_export_is_an_attribute_error():
    assert not hasattr(whatwhere, "Segmentor")
