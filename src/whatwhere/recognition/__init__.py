"""Name, pose and reach objects, each known to its own column."""
