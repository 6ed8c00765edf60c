"""Starts Ray, moves data and runs jobs through Tune."""
