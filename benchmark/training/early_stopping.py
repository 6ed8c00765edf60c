"""Early stopping and adaptive dropout: the rules that follow validation loss from epoch to epoch."""

from dataclasses import dataclass

from benchmark.api import Recipe


@dataclass
class Steering:
    dropout: float
    train_loss: float | None = None
    validation_loss: float | None = None
    best_loss: float | None = None
    stale_epochs: int = 0
    overfit_epochs: int = 0

    def start_phase(self, dropout: float) -> None:
        """Losses at another size or mixing cannot be compared, so trends start again."""
        self.dropout = dropout
        self.train_loss = self.validation_loss = None
        self.overfit_epochs = 0

    def observe(self, recipe: Recipe, train_loss: float, validation_loss: float) -> None:
        if self.best_loss is None or validation_loss < self.best_loss:
            self.best_loss, self.stale_epochs = validation_loss, 0
        else:
            self.stale_epochs += 1
        if self.train_loss is not None and self.validation_loss is not None:
            worse = validation_loss > self.validation_loss
            overfit = worse and train_loss < self.train_loss
            self.overfit_epochs = self.overfit_epochs + 1 if overfit else 0
            if (rule := recipe.adaptive_dropout) and worse and train_loss != self.train_loss:
                moved = self.dropout + (rule.step if overfit else -rule.step)
                self.dropout = round(min(max(moved, rule.low), rule.high), 6)
        self.train_loss, self.validation_loss = train_loss, validation_loss

    def stops(self, recipe: Recipe) -> bool:
        patience = recipe.stopping and recipe.stopping.patience
        return bool(patience and self.stale_epochs >= patience)

    def leaves_phase(self, recipe: Recipe) -> bool:
        patience = recipe.stopping and recipe.stopping.phase_patience
        return bool(patience and self.overfit_epochs >= patience)
