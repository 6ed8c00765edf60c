"""Running jobs on Ray's workers, and search trials as Tune trials."""
