"""Scaffolds and contract checks for plugin authors."""
