"""Choosing the weights of an ensemble, whose logits are a weighted mean of its members'."""

import numpy as np

from benchmark.jobs.fitter import Fitter
from benchmark.jobs.job import Floats, HeldOut, JobResult
from benchmark.jobs.work import FitEnsemble
from benchmark.metrics.calibration import fit_temperature
from benchmark.metrics.losses import mean_loss

FOLDS = 3
ROUNDS = 5
"""The weights are multiples of one over this at the finest, which limits how far they can overfit."""
LEAST_GAIN = 0.02
"""The share by which an ensemble must lower the log loss of its best member."""


class EnsembleFitter(Fitter[FitEnsemble]):
    """The result is empty if no ensemble beats the best member."""

    def run(self) -> JobResult:
        logits, rows = self.work.members, self.work.rows
        weights = self._weights(logits, rows.labels)
        folds = np.unique(self.work.groups, return_inverse=True)[1] % FOLDS
        if weights.max() == 1 or not folds.any():
            return JobResult()
        # The ensemble is judged with weights chosen on the other images, or it would always seem to win.
        combined = np.empty_like(logits[0])
        for is_held_out in (folds == fold for fold in np.unique(folds)):
            own = self._weights(logits[:, ~is_held_out], rows.labels[~is_held_out])
            combined[is_held_out] = np.tensordot(own, logits[:, is_held_out], 1)
        if not self._wins(combined):
            return JobResult()
        return JobResult(held_out=HeldOut(rows.indices, combined), member_weights=weights.tolist())

    def _weights(self, logits: Floats, labels: np.ndarray) -> np.ndarray:
        """Add members one at a time, with repeats, by the log loss of their mean."""

        def loss(counts: np.ndarray) -> float:
            return self._calibrated_loss(np.tensordot(counts / counts.sum(), logits, 1), labels)

        steps, history = np.eye(len(logits), dtype=np.float32), [np.zeros(len(logits), np.float32)]
        for _ in range(ROUNDS):
            history.append(min((history[-1] + step for step in steps), key=loss))
        best = min(history[1:], key=loss)
        return np.asarray(best / best.sum())

    def _wins(self, combined: Floats) -> bool:
        """Return whether the ensemble equals every member on the objective and clearly wins on log loss."""
        work, labels = self.work, self.work.rows.labels
        values = [work.target.value(each, labels, work.objective) for each in (combined, *work.members)]
        losses = [self._calibrated_loss(each, labels) for each in (combined, *work.members)]
        return values[0] >= max(values) and losses[0] < (1 - LEAST_GAIN) * min(losses[1:])

    def _calibrated_loss(self, logits: Floats, labels: np.ndarray) -> float:
        target = self.work.target
        temperature = fit_temperature(target, logits, labels)
        return mean_loss(target, logits / temperature, labels, self.work.objective)
