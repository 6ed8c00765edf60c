"""Turns a request into the entries to run, and refuses bad input before anything starts."""
