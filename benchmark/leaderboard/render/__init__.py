"""Writes a leaderboard as text, Markdown, LaTeX, CSV or JSON."""
