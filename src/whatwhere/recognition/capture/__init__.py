"""From a mesh or a recording to what a column learns from."""
