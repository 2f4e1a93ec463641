"""What runs beside a client. Installed as `neosiand.hooks`."""
