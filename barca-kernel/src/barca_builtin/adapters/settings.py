"""Makes libraries report the reads that no audit event shows."""

from __future__ import annotations

from functools import wraps
from typing import Any

from barca import observe


def dotenv(module: Any) -> None:
    """It looks `${NAME}` up in a copy of the environment."""
    variable = module.variables.Variable
    original = variable.resolve

    @wraps(original)
    def resolve(self: Any, environment: Any) -> Any:
        observe.variable(self.name)
        return original(self, environment)

    variable.resolve = resolve


def pydantic_settings(module: Any) -> None:
    """It copies the whole environment, and then looks in the copy for each field."""
    source = module.EnvSettingsSource
    original = source.get_field_value

    @wraps(original)
    def get_field_value(self: Any, field: Any, name: str) -> Any:
        for _, variable, _ in self._extract_field_info(field, name):
            observe.variable(f"~{variable}")
            if self.env_nested_delimiter:
                observe.variable(f"~{variable}{self.env_nested_delimiter}*")
        return original(self, field, name)

    source.get_field_value = get_field_value
