"""Stated requirements: their file, their verdicts, and regressions against an earlier check."""
