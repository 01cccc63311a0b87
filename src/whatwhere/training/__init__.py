"""The one training loop: time budget, devices, checkpoints, resume and progress."""
