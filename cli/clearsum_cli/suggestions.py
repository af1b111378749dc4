"""Say what a mistyped flag, subcommand or choice probably meant."""

import argparse
import re
from collections.abc import Collection, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from clearsum.errors import quote, suggest


class SuggestingParser(argparse.ArgumentParser):
    """Checks the words before argparse does, which reports a mistyped flag as merely absent."""

    subcommands: argparse.Action | None = None

    def add_subparsers(self, **options: Any) -> Any:
        self.subcommands = super().add_subparsers(**options)
        return self.subcommands

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self.subcommands is None:
            self._check_flags(args)
        elif args and not args[0].startswith("-"):
            # The words after the first are for the subcommand's own parser to check.
            try:
                _chosen(list(self.subcommands.choices or ()), args[0])
            except argparse.ArgumentTypeError as error:
                self.error(f"argument {self.subcommands.metavar}: {error}")
        return super().parse_known_args(args, namespace)

    def _check_flags(self, words: Sequence[str]) -> None:
        # The usage line is the only list of its flags that a parser makes public.
        flags = ["--help", *re.findall(r"--[\w-]+", self.format_usage())]
        for word in takewhile(lambda each: each != "--", words):
            flag = word.partition("=")[0]
            if flag.startswith("--") and " " not in flag and flag not in flags:
                self.error(f"there is no option {quote(flag)}{suggest(flag.lower(), flags)}")


def one_of(*choices: str) -> dict[str, Any]:
    """Return keywords for `add_argument`, to use in place of `choices`."""
    return {"choices": choices, "type": partial(_chosen, choices)}


def _chosen(choices: Collection[str], word: str) -> str:
    if word not in choices:
        raise argparse.ArgumentTypeError(
            f"invalid choice: {word!r} (choose from {', '.join(map(repr, choices))})"
            + suggest(word.lower(), choices)
        )
    return word
