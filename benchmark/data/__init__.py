"""From a dataset's name to decoded pixels: reading, splits, audit and cache."""
