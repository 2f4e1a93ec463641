"""For each kind of client, the way to start a turn in an idle session."""
