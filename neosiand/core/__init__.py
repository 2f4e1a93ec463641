"""What every feature builds on: the operation table, projects and mounts, and the renderer."""
