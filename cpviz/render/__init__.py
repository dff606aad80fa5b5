"""Pictures, charts, tables and files that show results."""
