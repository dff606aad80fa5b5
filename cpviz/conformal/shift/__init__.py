"""Keeping coverage when frames change, and noticing that they have."""
