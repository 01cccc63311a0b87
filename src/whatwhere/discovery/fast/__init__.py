"""The fast recipe: motion search teaches a compact single-image network."""
