"""The result of each command, as text and as JSON."""
