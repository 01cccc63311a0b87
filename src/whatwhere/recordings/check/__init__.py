"""Whether a recording's poses and intrinsics explain its images, and which option mends them if not."""
