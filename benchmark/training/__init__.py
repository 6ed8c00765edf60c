"""The training loop and its parts. Needs neither Ray nor Optuna."""
