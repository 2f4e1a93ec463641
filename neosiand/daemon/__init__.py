"""The process: its lock, its log and its services."""
