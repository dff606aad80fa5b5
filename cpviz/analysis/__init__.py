"""Questions that take several evaluations, or look inside one."""
