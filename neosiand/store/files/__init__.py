"""The store as Markdown and JSON Lines files, in format 1."""
