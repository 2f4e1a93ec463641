"""Names, documents, turns and messages. No I/O."""
