"""The one error that a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Bad input or a missing resource. The command prints the message and exits with status 2."""

    def _render_traceback_(self) -> list[str]:
        """IPython's hook: in a notebook, too, the message stands without a traceback."""
        return [str(self)]


def listed(heading: str, items: Iterable[str]) -> str:
    return "\n  ".join([heading, *items])


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    choices = list(known)
    guess = "".join(f" Did you mean '{close}'?" for close in get_close_matches(str(name), choices, n=1))
    return InputError(f"Unknown {kind} '{name}'.{guess} Choose from: {', '.join(choices)}.")
