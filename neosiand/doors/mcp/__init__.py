"""The MCP door: the official SDK's server on a connection of the socket."""
