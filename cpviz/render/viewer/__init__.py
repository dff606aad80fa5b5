"""The canvas viewer: its script, and what it is sent."""
