"""The contract of a dataset plugin."""
