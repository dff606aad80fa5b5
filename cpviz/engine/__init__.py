"""Runs datasets through models and rules. The dashboard, the CLI and the API all call this."""
