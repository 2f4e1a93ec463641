"""Sessions that are running now: answering their hooks, knowing who is there, and waking them."""
