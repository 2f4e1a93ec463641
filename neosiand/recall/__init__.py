"""Reading the past: search, start context, sessions and the ledger."""
