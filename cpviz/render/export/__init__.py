"""Files that leave cpviz: reports, videos, predictions and sweeps."""
