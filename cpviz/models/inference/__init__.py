"""Running any adapter: modes, tiles, merging and runtimes."""
