"""Columns that hold an explicit surface, and believe in their object when it predicts the image."""
