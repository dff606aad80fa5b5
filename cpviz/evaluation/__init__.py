"""Experiments, calibrations and verdicts. Every front end gets its figures here."""
