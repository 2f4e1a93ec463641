"""Connecting clients and the service manager to this installation."""
