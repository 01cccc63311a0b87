"""One agent for a whole table: find the objects, name them, map them, and learn the new ones."""
