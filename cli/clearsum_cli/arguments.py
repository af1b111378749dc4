"""Arguments and checks that several subcommands share."""

import argparse
import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from clearsum.errors import ClearsumError
from clearsum_cli.suggestions import one_of

if TYPE_CHECKING:
    from clearsum.files.parts import FileOptions

EXTRAS = {
    "train": ("torch", "numba", "sklearn"),
    "serve": ("bentoml", "fastapi", "pydantic_settings", "prometheus_client", "filelock"),
    "dask": ("distributed",),
}
CHECK_FAILED = 1


def require_extras(*extras: str) -> None:
    if absent := [extra for extra in extras if not all(map(find_spec, EXTRAS[extra]))]:
        names = ",".join(absent)
        raise ClearsumError(
            f"this command needs the extra clearsum[{names}]; in a clone, run: "
            f'pip install ".[{names}]"'
        )


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number, 1 or more, not {text!r}")
    return int(text)


def add_audit_option(parser: argparse.ArgumentParser, more: str = "") -> None:
    parser.add_argument(
        "--audit",
        default=os.environ.get("CLEARSUM_AUDIT") or "audit",
        metavar="FOLDER_OR_URL",
        help=f"the decision log{more} (default: $CLEARSUM_AUDIT, or the folder audit)",
    )


def add_file_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading a file")
    group.add_argument("--encoding", metavar="NAME", help="such as cp1252 (default: utf-8)")
    group.add_argument(
        "--decimal",
        **one_of(".", ","),
        metavar="MARK",
        help="the decimal mark, . or , (default: detected); giving it allows thousands separators",
    )
    group.add_argument("--sheet", metavar="NAME", help="for a workbook that has several")
    group.add_argument(
        "--header-row",
        type=positive_integer,
        metavar="N",
        help="the line that names the columns, counting from 1 (default: detected)",
    )


def file_options(arguments: argparse.Namespace) -> "FileOptions":
    from clearsum.files.parts import FileOptions

    return FileOptions(
        arguments.encoding or "utf-8", arguments.decimal, arguments.sheet, arguments.header_row
    )


def add_protected_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--protected",
        action="append",
        default=[],
        metavar="COLUMN",
        help="compare the groups of this column, which need not be a feature; may be repeated",
    )


def check_page_name(out: Path) -> None:
    if out.suffix.lower() not in (".html", ".htm"):
        raise ClearsumError(f"cannot write {out}: a report's name must end in .html")
