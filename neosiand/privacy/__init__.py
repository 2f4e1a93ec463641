"""The gate that stands before the disk: secrets, private spans and excluded projects."""
