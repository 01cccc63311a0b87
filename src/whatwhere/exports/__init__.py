"""Results in the formats that other tools read. Each is written as it comes, and appears whole or not at all."""
