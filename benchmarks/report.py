"""Time writing and opening the report of a model with 300 components.

python benchmarks/report.py

The reference is Plotly's own way to make a page of the same charts: `to_html` for each figure.
It needs Chromium.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright
from plotly.graph_objects import Figure

import clearsum
from clearsum.display.effects import Effects
from pages import table, write_section
from recourse import generated

LIKE = Path(__file__).parent.parent / "exported_models/loans.onnx"
NUMBERS, CATEGORIES, PAIRS, ROWS = 95, 5, 200, 10_000
TRIALS = 2


def rows_for(model) -> pd.DataFrame:
    random = np.random.default_rng(0)
    columns = {
        each.name: random.choice(each.levels if each.kind == "categorical" else each.knots, ROWS)
        for each in model.metadata.features
    }
    return pd.DataFrame(columns | {model.metadata.target: random.choice(model.labels, ROWS)})


def write_with_plotly(model_path: str, out: str) -> None:
    file = clearsum.load(model_path).file
    effects = Effects(file)
    charts = [each for place in range(len(file.formula.tables)) for each in effects.charts(place)]
    figures = (Figure(each.traces, each.layout | {"template": "none"}) for each in charts)
    parts = [
        figure.to_html(full_html=False, include_plotlyjs=not place)
        for place, figure in enumerate(figures)
    ]
    Path(out).write_text(f"<!doctype html><meta charset=utf-8>{''.join(parts)}", "utf-8")


def time_command(*arguments) -> tuple[float, float]:
    """Return the seconds of a whole new process, by the clock and of the processor."""
    before, started = os.times(), time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    wall, after = time.perf_counter() - started, os.times()
    return wall, sum(after[2:4]) - sum(before[2:4])


def time_opening(browser, path: Path) -> tuple[float, float]:
    """Return the seconds until the page has loaded and shows a component's curve, by the clock and
    of the page's own thread."""
    page = browser.new_page()
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    started = time.perf_counter()
    page.goto(path.as_uri(), timeout=0)
    page.evaluate("document.getElementById('components')?.scrollIntoView()")
    page.wait_for_function("() => document.querySelector('.js-fill')")
    wall = time.perf_counter() - started
    metrics = session.send("Performance.getMetrics")["metrics"]
    page.close()
    return wall, next(each["value"] for each in metrics if each["name"] == "TaskDuration")


def measure(folder: Path, browser) -> str:
    model, _ = generated(clearsum.load(LIKE), NUMBERS, CATEGORIES, PAIRS)
    path, data, out = folder / "model.onnx", folder / "rows.parquet", folder / "page.html"
    model.export(path)
    rows_for(model).to_parquet(data)
    report = ["-m", "clearsum_cli", "report", path, "--out", out]
    cases = {
        "`clearsum report`": (report, TRIALS),
        f"With `--data`, {ROWS:,} rows": ([*report, "--data", data], TRIALS),
        "Plotly's own page of the components": ([__file__, path, out], 1),
    }
    rows = []
    for name, (command, trials) in cases.items():
        writing = min(time_command(*command) for _ in range(trials))
        opening = min(time_opening(browser, out) for _ in range(trials))
        figures = *writing, *opening, out.stat().st_size / 1e6
        rows.append([name, *(f"{each:.1f}" for each in figures)])
        print(*rows[-1], file=sys.stderr)
    return table(
        ["Page", "Seconds to write", "Processor", "Seconds to open", "Processor", "MB"], rows
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        write_with_plotly(*sys.argv[1:])
        sys.exit()
    program = shutil.which("chromium") or shutil.which("google-chrome")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        text = measure(Path(folder), playwright.chromium.launch(executable_path=program))
    write_section("benchmarks.md", "report", text)
