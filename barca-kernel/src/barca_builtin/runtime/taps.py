"""Installs the observer."""

from contextlib import ExitStack

from barca_builtin.runtime.observer import Observer


def install(stack: ExitStack, observer: Observer) -> None:
    observer.install(stack)
