"""From a client's events to stored turns."""
