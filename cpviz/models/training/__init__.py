"""The segmentation head and the VAEs, and fitting them."""
