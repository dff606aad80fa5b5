"""What the sources for predictions from outside cpviz share."""
