"""Versioned records in a results folder."""
