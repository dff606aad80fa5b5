"""From a source's predictions and a dataset's labels to records, through the cache."""
