"""What dataset and model plugins have in common."""

from typing import ClassVar

from benchmark.api.schema import Schema


class Plugin(Schema):
    """A plugin's fields are its options. The first line of its docstring describes it in `bench list`."""

    version: ClassVar[str] = "1"
    """Part of every result's key, with a hash of the plugin's source."""

    argument: ClassVar[str | None] = None
    """The option that `plugin:argument` sets, if the plugin takes one."""
