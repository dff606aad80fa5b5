"""Every limit on the data that cpviz reads."""

WORKING_PIXELS = 2_200_000
"""Larger pictures are scaled down to this on load. Cityscapes and full HD stay as they are."""
MAX_PIXELS = 80_000_000
"""Larger pictures are refused from their header."""
MAX_UPLOAD_BYTES = 4 * 1024**3
"""In one upload, with its zips unpacked."""
MAX_UPLOAD_FILES = 50_000
MAX_ARCHIVE_BYTES = 32 * 1024**3
"""Once unpacked. KITTI's largest archive, tracking, holds about half of this."""
MAX_ARCHIVE_ENTRIES = 200_000
KEPT_UNPACKED_BYTES = 8 * 1024**3
"""Of earlier zips, once another is unpacked. Those in use stay even past it."""
MAX_VIDEO_FRAMES = 108_000
"""An hour at 30 frames a second."""
MAX_FOLDERS = 30_000
"""Searched below the folder that is opened. ImageNet-21k has 22,000."""
