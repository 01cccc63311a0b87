"""Recordings: posed or unposed frames, read lazily from the native format, images or video."""
