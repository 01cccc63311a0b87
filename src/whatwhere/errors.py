"""The one exception that users meet."""


class WhatwhereError(Exception):
    """A mistake in the caller's input. The message names the cause and, where it can, the fix."""
