"""Reads folders, archives and tables as one table of labelled images."""
