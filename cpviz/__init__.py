"""cpviz shows where a vision model can be trusted."""
