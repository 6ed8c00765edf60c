"""Plans a suite and carries it out."""
