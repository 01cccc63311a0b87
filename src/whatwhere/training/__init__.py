"""The one training loop: time budget, devices, ranks, checkpoints, resume and progress."""
