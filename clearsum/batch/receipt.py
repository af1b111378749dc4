"""What a batch job read and wrote."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow.compute as pc

from clearsum.batch.results import Scored
from clearsum.errors import ClearsumError


def receipt_path(destination: Path) -> Path:
    return destination.with_name(f"{destination.name}.receipt.json")


def hash_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ClearsumError(f"cannot read {path}: {error.strerror}") from error


@dataclass
class Counts:
    """Rows read are rows scored plus rows rejected. `unseen` and `missing` go by feature.

    `recourse` goes by status, and is empty unless it was asked for.
    """

    read: int = 0
    scored: int = 0
    rejected: int = 0
    flagged: int = 0
    empty_lines: int = 0
    unseen: Counter[str] = field(default_factory=Counter)
    missing: Counter[str] = field(default_factory=Counter)
    recourse: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)

    def add(self, part: Scored, has_recourse: bool) -> None:
        self.read += len(part.results) + len(part.rejects)
        self.scored += len(part.results)
        self.rejected += len(part.rejects)
        self.empty_lines += part.empty_lines
        self.warnings += [each for each in part.notes if each not in self.warnings]
        self.recourse.update(part.results["recourse"].to_pylist() if has_recourse else ())
        by_kind = {"unseen": self.unseen, "missing": self.missing}
        for pattern in pc.value_counts(part.results["flags"]).to_pylist():
            text, rows = pattern["values"], pattern["counts"]
            self.flagged += rows if text else 0
            for flag in json.loads(text) if '"unseen"' in text or '"missing"' in text else ():
                if flag["kind"] in by_kind:
                    by_kind[flag["kind"]][flag["feature"]] += rows
