"""Divides images into splits, keeping copies and groups together."""
