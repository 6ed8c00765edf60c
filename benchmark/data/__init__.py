"""Decoding, cache, splits and audit."""
