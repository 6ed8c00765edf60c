"""Defines the jobs that workers receive, and carries them out."""
