"""Public exception types."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from fusion.text import escape_control_characters


class InputError(ValueError):
    """An error in the user's input. The message names the file or setting, and the cause.

    Each argument is one line of the message. Control characters are escaped, since file names may contain them.
    """

    def __init__(self, *lines: object) -> None:
        super().__init__(*(escape_control_characters(str(line)) for line in lines))

    def __str__(self) -> str:
        return "\n".join(self.args)


class SwappedInputsError(InputError):
    """The two images of a pair were passed in the wrong order."""


def reject_unknown_keywords(function: Callable[..., Any], keywords: Mapping[str, object]) -> None:
    """Raise `InputError` if `keywords`, the catch-all keyword arguments of `function`, is not empty."""
    if keywords:
        parameters = inspect.signature(function).parameters.values()
        known = ", ".join(parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY)
        raise InputError(f"{function.__name__}: unknown keyword {next(iter(keywords))!r}; expected one of {known}")
