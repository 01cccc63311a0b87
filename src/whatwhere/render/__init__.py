"""A rasteriser for textured meshes, with built-in shapes and patterns."""
