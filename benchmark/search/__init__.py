"""What to try and what to promote next. Starts no processes."""
