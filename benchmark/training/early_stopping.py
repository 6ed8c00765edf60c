"""Early stopping and adaptive dropout: the rules that follow the losses from epoch to epoch."""

from dataclasses import dataclass

from benchmark.api import AdaptiveDropout, Stopping


@dataclass(frozen=True)
class Trend:
    """How much the two losses changed over one epoch."""

    train: float = 0
    validation: float = 0

    @property
    def overfitting(self) -> bool:
        return self.train < 0 < self.validation


@dataclass
class EarlyStopping:
    """Counts the epochs since the best validation loss, and those of overfitting in a row."""

    best_loss: float | None = None
    stale_epochs: int = 0
    overfit_epochs: int = 0
    train_loss: float | None = None
    validation_loss: float | None = None

    def start_phase(self) -> None:
        """Forget the trend, because losses at another image size or mixing are not comparable."""
        self.train_loss = self.validation_loss = None
        self.overfit_epochs = 0

    def observe(self, train_loss: float, validation_loss: float) -> Trend:
        """Take in one epoch's losses, and return their change since the epoch before."""
        if self.best_loss is None or validation_loss < self.best_loss:
            self.best_loss, self.stale_epochs = validation_loss, 0
        else:
            self.stale_epochs += 1
        trend = Trend()
        if self.train_loss is not None and self.validation_loss is not None:
            trend = Trend(train_loss - self.train_loss, validation_loss - self.validation_loss)
        self.overfit_epochs = self.overfit_epochs + 1 if trend.overfitting else 0
        self.train_loss, self.validation_loss = train_loss, validation_loss
        return trend

    def stops(self, rule: Stopping) -> bool:
        return bool(rule.patience and self.stale_epochs >= rule.patience)

    def leaves_phase(self, rule: Stopping) -> bool:
        return bool(rule.phase_patience and self.overfit_epochs >= rule.phase_patience)


def adapted_dropout(dropout: float, trend: Trend, rule: AdaptiveDropout) -> float:
    """When validation loss rises, dropout goes up if train loss fell, and down if that rose too."""
    if trend.validation <= 0 or trend.train == 0:
        return dropout
    moved = dropout + (rule.step if trend.overfitting else -rule.step)
    return round(min(max(moved, rule.low), rule.high), 6)
