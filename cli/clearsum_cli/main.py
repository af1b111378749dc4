"""Parse the command line, run a subcommand, and turn errors into an exit status."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from clearsum.errors import ClearsumError, quote, suggest
from clearsum.version import VERSION
from clearsum_cli.commands.checking import audit, drift, inspect, report, verify
from clearsum_cli.commands.making import demo, train
from clearsum_cli.commands.using import score, serve, tables

BAD_INPUT = 2
INTERRUPTED = 130
COMMANDS = {
    "demo": demo,
    "train": train,
    "score": score,
    "serve": serve,
    "inspect": inspect,
    "verify": verify,
    "report": report,
    "tables": tables,
    "drift": drift,
    "audit": audit,
}


class _Parser(argparse.ArgumentParser):
    """Suggests what a mistyped flag, command or choice meant."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        # Checked first, since argparse would report a mistyped required flag as merely absent.
        flags = self._option_string_actions
        for word in takewhile("--".__ne__, args if self._subparsers is None else ()):
            flag = word.partition("=")[0]
            if flag.startswith("--") and " " not in flag and flag not in flags:
                self.error(f"there is no option {quote(flag)}{suggest(flag.lower(), flags)}")
        return super().parse_known_args(args, namespace)

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        try:
            super()._check_value(action, value)
        except argparse.ArgumentError as error:
            error.message += suggest(str(value).lower(), action.choices or ())
            raise


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="clearsum",
        description="Fit, score and serve sparse additive models that explain every prediction.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"clearsum {VERSION}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        text = command.__doc__
        command.add_arguments(
            subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    # Unwinding, unlike dying at once, removes temporary files and stops child processes.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status: int | None = COMMANDS[arguments.command].run(arguments)
        sys.stdout.flush()
    except ClearsumError as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    finally:
        signal.signal(signal.SIGTERM, previous)
    return status or 0
