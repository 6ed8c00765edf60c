"""Decides which settings and candidates to try next. It starts no processes."""
