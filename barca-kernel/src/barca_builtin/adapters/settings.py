"""Makes libraries report the reads that no audit event shows."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any

from barca import observe, reads

# Only some of a file's variables will be used, and each of those is then reported.
_used_by_name: ContextVar[bool] = ContextVar("used_by_name", default=False)


def _using_by_name(method: Any, only_if: Callable[[Any], bool] = lambda _: True) -> Any:
    @wraps(method)
    def use(self: Any, *arguments: Any, **options: Any) -> Any:
        token = _used_by_name.set(only_if(self))
        try:
            return method(self, *arguments, **options)
        finally:
            _used_by_name.reset(token)

    return use


def dotenv(module: Any) -> None:
    """A file counts by its variables, and not by its bytes."""
    loader, variable = module.main.DotEnv, module.variables.Variable
    load, look_up = loader.dict, variable.resolve

    @wraps(load)
    def as_dict(self: Any) -> Any:
        with observe.untracked():
            is_file = self.dotenv_path and os.path.isfile(self.dotenv_path)
        if not is_file:
            return load(self)
        observe.read_path(reads.ENV_FILE, self.dotenv_path)
        if not _used_by_name.get():
            observe.read(reads.LOOKUP, "*")
        with observe.untracked():
            return load(self)

    @wraps(look_up)
    def resolve(self: Any, environment: Any) -> Any:
        """`${NAME}` is looked up in a copy of the environment."""
        observe.variable(self.name)
        return look_up(self, environment)

    loader.dict, variable.resolve = as_dict, resolve
    loader.set_as_environment_variables = _using_by_name(loader.set_as_environment_variables)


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
    # Otherwise a variable that no field has is an error, or is kept.
    of_files = module.DotEnvSettingsSource
    of_files._load_env_vars = _using_by_name(
        of_files._load_env_vars, lambda source: source.config.get("extra") == "ignore"
    )
