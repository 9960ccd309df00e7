"""A Click group that imports a command's module only when it is needed."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import click

from verify.errors import InternalError


class CommandGroup(click.Group):
    """`lazy_commands` maps a command's name to its `module:attribute`. Help lists the commands in their given order."""

    def __init__(self, *arguments: Any, lazy_commands: Mapping[str, str] | None = None, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._lazy_commands = lazy_commands or {}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list({**self._lazy_commands, **self.commands})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For an unknown name, Click suggests a similar one among the loaded commands.
        for name in [cmd_name] if cmd_name in self._lazy_commands else self._lazy_commands:
            module_name, _, attribute = self._lazy_commands[name].partition(":")
            self.add_command(getattr(import_module(module_name), attribute), name)
        if command := super().get_command(ctx, cmd_name):
            command.short_help = command.help  # by default, Click truncates it to one line
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (EOFError, BrokenPipeError) as error:  # Click would exit with status 1, which is a verdict
            raise InternalError(repr(error)) from error
