"""Answer predictions over REST."""

import argparse
from pathlib import Path

from clearsum_cli.arguments import add_audit_option, positive_integer, require_extras
from clearsum_cli.suggestions import one_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models",
        type=Path,
        metavar="MODEL_OR_FOLDER",
        help="or tags in BentoML's store, as loans:latest",
    )
    parser.add_argument("--default", metavar="NAME", help="the model for callers who name none")
    parser.add_argument(
        "--shadow",
        metavar="NAME",
        help="a model that scores the requests too, and only to be logged",
    )
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1")
    parser.add_argument("--port", type=positive_integer, default=3000, help="default: 3000")
    parser.add_argument(
        "--workers", type=positive_integer, metavar="N", help="processes (default: 1)"
    )
    parser.add_argument("--device", **one_of("cpu", "cuda"), help="default: cpu")
    add_audit_option(parser, ", or off")
    parser.add_argument(
        "--jobs", type=Path, metavar="FOLDER", help="for batch jobs (default: jobs)"
    )
    parser.add_argument("--keys", type=Path, metavar="FILE.toml", help="require these API keys")
    parser.add_argument(
        "--allow-no-keys",
        action="store_true",
        default=None,
        help="answer other machines though no keys are set",
    )
    parser.epilog = "Limits are set by CLEARSUM_* variables; see docs/operations.md."


def run(arguments: argparse.Namespace) -> None:
    require_extras("serve")
    from clearsum_service.launch import serve
    from clearsum_service.settings import Settings

    flags = {name: getattr(arguments, name, None) for name in Settings.model_fields}
    serve(Settings.from_environment(**flags), arguments.host, arguments.port)
