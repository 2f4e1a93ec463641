"""Small pieces that join trio to threads, files and SQLite."""
