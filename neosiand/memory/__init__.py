"""Notes and skills: what agents and people write on purpose."""
