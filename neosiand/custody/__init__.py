"""Erasing what is stored, and moving it."""
