"""What a search may try."""

from typing import Any, Self

from pydantic import model_validator

from benchmark.api.schema import Schema


class Dimension(Schema):
    """The values of one setting: from `low` to `high`, or one of `choices`."""

    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    choices: tuple[bool | int | float | str | None, ...] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, values: Any) -> Any:
        if not isinstance(values, list | tuple):
            return values
        if len(values) == 2 and all(type(value) in (int, float) for value in values):
            low, high = values
            raise ValueError(
                f"[{low}, {high}] could be a range or two choices. "
                f"Write {{low: {low}, high: {high}}} or {{choices: [{low}, {high}]}}"
            )
        return {"choices": values}

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.choices is not None:
            if not self.choices or self.low is not None or self.high is not None:
                raise ValueError("give at least one choice, and no low or high beside them")
        elif self.low is None or self.high is None:
            raise ValueError("give both low and high, or choices")
        elif self.low >= self.high:
            raise ValueError(f"low ({self.low}) must be below high ({self.high})")
        elif self.log and self.low <= 0:
            raise ValueError("a log range must stay above 0")
        return self

    def __contains__(self, value: Any) -> bool:
        if self.low is None or self.high is None:
            return value in (self.choices or ())
        return isinstance(value, int | float) and self.low <= value <= self.high


Space = dict[str, Dimension]
"""The keys are recipe fields, such as `lr` or `optimiser.weight_decay`, or `options.<plugin option>`."""
