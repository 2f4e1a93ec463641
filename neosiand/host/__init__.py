"""Facts of this machine that the daemon and its clients both need. Standard library only."""
