"""A reader for each format of labels and each layout of folders."""
