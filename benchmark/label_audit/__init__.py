"""Finding the images whose labels are probably wrong."""
