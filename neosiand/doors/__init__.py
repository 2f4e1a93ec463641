"""Ways into the operation table. Translation only."""
