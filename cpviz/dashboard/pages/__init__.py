"""A module for each page, and for the larger parts of one."""
