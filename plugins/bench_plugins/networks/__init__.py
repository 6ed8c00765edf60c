"""The networks of the built-in models."""
