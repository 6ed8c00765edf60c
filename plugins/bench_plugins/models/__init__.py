"""Built-in models. Their networks are imported late, so that planning a run needs no torch."""
