"""One store interface, and the backends behind it."""
