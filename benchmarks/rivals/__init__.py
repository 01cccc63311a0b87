"""Single-image methods that OPPLE is compared with."""
