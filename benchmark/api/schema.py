"""The base of everything that a user configures."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from benchmark.errors import BenchError, suggest


class Schema(BaseModel):
    """Frozen, validated settings that refuse an unknown key with a suggestion."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            for key, value in values.items():
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key '{key}'. {suggest(str(key), cls.model_fields)}")
                if isinstance(value, bool) and cls.model_fields[key].annotation in (int, float, float | None):
                    raise ValueError(f"'{key}' must be a number, not {str(value).lower()}")
        return values

    @classmethod
    def parse(cls, values: Any, where: str) -> Self:
        """Validate `values`, raising a `BenchError` that names `where` and the key at fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise BenchError("\n".join(_explain(problem, where) for problem in error.errors())) from None


def _explain(problem: Mapping[str, Any], where: str) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] not in ("value_error", "missing"):
        message += f", not {problem['input']!r:.60}"
    return ": ".join(part for part in (where, key, message) if part)
