"""Generated street scenes with exact masks and boxes, for when there is no data at hand."""

from cpviz.data.scenes.datasets import generated_drive, generated_scenes

__all__ = ["generated_drive", "generated_scenes"]
