"""Answer predictions over REST."""

import argparse
from pathlib import Path

from clearsum_cli.arguments import add_audit_option, positive_integer, require_extras


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", type=Path, metavar="MODEL_OR_FOLDER")
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1")
    parser.add_argument("--port", type=positive_integer, default=3000, help="default: 3000")
    parser.add_argument(
        "--workers", type=positive_integer, default=1, metavar="N", help="processes (default: 1)"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="default: cpu")
    add_audit_option(parser, ", or off")


def run(arguments: argparse.Namespace) -> None:
    require_extras("serve")
    from clearsum_service.launch import serve
    from clearsum_service.settings import Settings

    settings = Settings(
        models=arguments.models,
        device=arguments.device,
        workers=arguments.workers,
        audit=arguments.audit,
    )
    serve(settings, arguments.host, arguments.port)
