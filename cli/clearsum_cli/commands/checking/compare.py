"""Show what changed between two models, and with data, for whom and at what cost."""

import argparse
from contextlib import ExitStack
from pathlib import Path

from clearsum.errors import ClearsumError
from clearsum_cli.arguments import add_file_options, check_page_name, file_options
from clearsum_cli.printing.layout import print_json, print_notes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD")
    parser.add_argument("new", type=Path, metavar="NEW")
    parser.add_argument("--data", type=Path, help="a file or a folder, with or without outcomes")
    parser.add_argument("--out", type=Path, metavar="FILE.html", help="also write it with charts")
    parser.add_argument(
        "--by-row",
        type=Path,
        metavar="FILE",
        help="write each row's change of score, split by feature, as .csv, .parquet or .jsonl",
    )
    parser.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="COLUMN",
        help="copy this column to --by-row; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print every figure, for programs")
    add_file_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from clearsum.files.reading import read_frames
    from clearsum.files.replacing import replacing
    from clearsum.files.writing import row_writer
    from clearsum.model import load
    from clearsum.report.comparison_page import make_comparison_page
    from clearsum.review.comparison import compare_frames
    from clearsum_cli.printing.comparison import comparison_lines

    _check(arguments)
    old, new, data = load(arguments.old), load(arguments.new), arguments.data
    features = (*old.metadata.features, *new.metadata.features)
    frames = read_frames(data, file_options(arguments), features) if data else None
    with ExitStack() as stack:
        write = (
            stack.enter_context(row_writer(arguments.by_row)).write if arguments.by_row else None
        )
        comparison = compare_frames(old, new, frames, write, arguments.keep)
    if arguments.out:
        page = make_comparison_page(old, new, comparison, data.name if data else "")
        with replacing(arguments.out) as temporary:
            temporary.write_text(page, encoding="utf-8")
    print_notes(comparison.notes)
    if arguments.json:
        print_json(comparison.as_plain_data())
    else:
        print(*comparison_lines(comparison), sep="\n")
        if arguments.out:
            print(f"\nWrote {arguments.out}")


def _check(arguments: argparse.Namespace) -> None:
    from clearsum.files.writing import check_destination

    if arguments.by_row and not arguments.data:
        raise ClearsumError("--by-row needs --data too")
    if arguments.keep and not arguments.by_row:
        raise ClearsumError("--keep needs --by-row too")
    if arguments.out:
        check_page_name(arguments.out)
    for out in filter(None, (arguments.out, arguments.by_row)):
        check_destination(out, *filter(None, (arguments.old, arguments.new, arguments.data)))
