"""One memory, one history and one inbox for every coding agent on a machine."""

# Hooks import this package on every event, so it holds nothing else.
__version__ = "0.1.0"
