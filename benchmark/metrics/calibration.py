"""Temperature scaling, which makes a model's confidence match how often it is right."""

from math import exp, log

import numpy as np

from benchmark.metrics.scores import Array
from benchmark.metrics.targets import Target

LIMIT = log(1000)
"""The temperature stays within a factor of 1,000 of 1."""
PRIOR_DEVIATION = 1.5
"""The deviation of a normal prior on the temperature's logarithm. It matters only with very few images."""
MOST_VALUES = 20_000_000
"""Of a larger matrix of logits, evenly spaced rows are used."""


def fit_temperature(target: Target, logits: Array, labels: Array) -> float:
    """Return the number to divide the logits by, fitted on held-out images.

    It minimises the log loss of the claim "this answer is right", which is the confidence that users see.
    As in Platt scaling, n answers count as evidence of at most (n + 1) / (n + 2), so a model that gets every
    held-out image right does not become certain.
    """
    from scipy.optimize import minimize_scalar

    if not logits.size or (logits.shape[1] == 1 and not target.multi_label):
        return 1.0
    step = -(-logits.size // MOST_VALUES)
    logits, labels = logits[::step].astype(np.float32), labels[::step]
    answers = target.answers(logits)
    right = (answers == labels).ravel()
    wanted = (right * len(right) + 1) / (len(right) + 2)
    # Each answer leads its nearest alternative by `lead`, and the other alternatives trail that by `behind`.
    if target.multi_label:
        lead, behind = np.abs(logits).ravel(), np.zeros((1, 1), dtype=np.float32)
    else:
        best = logits.max(axis=1)
        logits = logits.clip(min=-1e30)
        logits[np.arange(len(logits)), answers] = -np.inf
        second = logits.max(axis=1)
        lead, behind = best - second, logits - second[:, None]
    lead = lead.astype(np.float64)

    def loss(log_temperature: float) -> float:
        scale = exp(-log_temperature)
        odds = lead * scale - np.log(np.exp(behind * scale).sum(axis=1))
        prior = (log_temperature / PRIOR_DEVIATION) ** 2 / 2
        return float((np.logaddexp(0, odds) - wanted * odds).sum()) + prior

    return exp(minimize_scalar(loss, bounds=(-LIMIT, LIMIT), method="bounded", options={"xatol": 1e-3}).x)
