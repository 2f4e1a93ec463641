"""What is derived from the store, and can be rebuilt from it: the catalog and the text index."""
