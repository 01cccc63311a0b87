"""Motion search: the depth and the moving bodies that best predict a frame's neighbours."""
