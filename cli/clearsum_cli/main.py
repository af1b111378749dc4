"""Parse the command line, run a subcommand, and turn errors into an exit status."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence

from clearsum.errors import ClearsumError
from clearsum.version import VERSION
from clearsum_cli.commands.checking import audit, compare, drift, evaluate, inspect, report, verify
from clearsum_cli.commands.making import band, demo, edit, train
from clearsum_cli.commands.using import score, serve, sql, tables
from clearsum_cli.suggestions import SuggestingParser

BAD_INPUT = 2
INTERRUPTED = 130
COMMANDS = {
    "demo": demo,
    "train": train,
    "edit": edit,
    "band": band,
    "score": score,
    "serve": serve,
    "inspect": inspect,
    "verify": verify,
    "evaluate": evaluate,
    "compare": compare,
    "report": report,
    "tables": tables,
    "sql": sql,
    "drift": drift,
    "audit": audit,
}


def build_parser() -> argparse.ArgumentParser:
    parser = SuggestingParser(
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
    if isinstance(sys.stdout, io.TextIOWrapper):  # Users' text may lie outside its encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = build_parser().parse_args(sys.argv[1:] if argv is None else argv)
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
