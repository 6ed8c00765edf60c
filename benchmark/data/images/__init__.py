"""Keeps what is known of each image, and the resized images, in the cache."""
