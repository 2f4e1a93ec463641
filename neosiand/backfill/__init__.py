"""Bringing in what happened before neosiand, or beside it: clients' transcripts and their own memory."""
