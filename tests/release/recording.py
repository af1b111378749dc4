"""Find the recordings of past releases, and compare them with what this code does."""

import io
import json
import math
import re
from contextlib import redirect_stdout

from clearsum_cli.main import main
from support import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
RELEASES = sorted(folder.name for folder in FIXTURES.glob("release-*"))
# The last bits of these depend on the processor: the first three pass through exp, sigmoid or
# softmax, and the others through a matrix product. All other numbers must keep every bit.
INEXACT = re.compile("probability|prediction|relativity|attribution|impact")


def recorded(release, name):
    return json.loads((FIXTURES / release / f"{name}.json").read_text(encoding="utf-8"))


def cases(name):
    """Return (release, key) for each entry of the file with this name, in each release with one."""
    releases = [each for each in RELEASES if (FIXTURES / each / f"{name}.json").exists()]
    assert releases, f"no release has recorded {name}"
    return [(release, key) for release in releases for key in recorded(release, name)]


def differences(old, new, where=""):
    """List what `new` has lost or changed. It may have more keys, as a later release may."""
    old, new = _without_rounding(old), _without_rounding(new)
    if isinstance(old, dict) and isinstance(new, dict):
        found = [f"{where}/{key} is gone" for key in old if key not in new]
        pairs = [(key, old[key], new[key]) for key in old if key in new]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        found, pairs = [], zip(range(len(old)), old, new, strict=True)
    else:
        return [] if _is_same(old, new, where) else [f"{where} was {old!r}, and is {new!r}"]
    for key, old_part, new_part in pairs:
        found += differences(old_part, new_part, f"{where}/{key}")
    return found


def _without_rounding(value):
    """An impact of 0 is rounded up by some processors, which makes it a reason there."""
    if not isinstance(value, list):
        return value
    return [
        each for each in value if not (isinstance(each, dict) and each.get("impact", 1) < 1e-12)
    ]


def _is_same(old, new, where):
    if isinstance(old, float) and isinstance(new, float) and INEXACT.search(where):
        return math.isclose(old, new, rel_tol=1e-12, abs_tol=1e-12)
    return repr(old) == repr(new)  # Unlike ==, this tells 1 from 1.0 and from True.


def plain(value):
    """Return the value as it would come back from a JSON file."""
    return json.loads(json.dumps(value, default=lambda array: array.tolist()))


def output_of(*arguments):
    """Run a command that must succeed. Unlike the `cli` fixture, this works in the recorder."""
    with redirect_stdout(io.StringIO()) as output:
        try:
            status = main([str(each) for each in arguments])
        except SystemExit as stop:
            status = stop.code
    assert status == 0, f"{arguments} gave status {status}\n{output.getvalue()}"
    return output.getvalue()
