"""Defines what a model predicts and how its outputs are scored."""
