"""What both ends of the socket share: addresses, frames, errors and how a daemon is started."""
