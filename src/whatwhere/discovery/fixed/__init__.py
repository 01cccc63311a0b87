"""What takes the search's place when the camera is fixed and the video long: each pixel's own history."""
