"""Decodes images and keeps them in the cache."""
