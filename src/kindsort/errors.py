"""The error that users see."""

from os import PathLike


class InputError(ValueError):
    """Input that cannot be used: names the file or option, the cause and the remedy."""

    def __init__(self, source: str | PathLike[str], cause: str, remedy: str) -> None:
        super().__init__(source, cause, remedy)

    def __str__(self) -> str:
        return "{}: {}. {}.".format(*self.args)
