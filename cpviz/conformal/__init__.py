"""Summaries, the calibrator, rules and shift methods: tensors in, tensors out, on any device."""
