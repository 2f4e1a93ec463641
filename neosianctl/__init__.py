"""The client library, the commands and client setup."""
