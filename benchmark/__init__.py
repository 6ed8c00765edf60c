"""Benchmark image classifiers."""
