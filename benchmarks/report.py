"""Time writing, opening and printing the report of a model with 300 components.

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
TRIALS = 3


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


def time_opening(browser, path: Path) -> float:
    """Return the seconds until the page has loaded, and shows a component's curve."""
    page = browser.new_page()
    started = time.perf_counter()
    page.goto(f"{path.as_uri()}#components", timeout=0)
    page.wait_for_function("() => document.querySelector('.js-fill')")
    seconds = time.perf_counter() - started
    page.close()
    return seconds


def time_printing(browser, path: Path) -> float:
    page = browser.new_page()
    page.goto(path.as_uri())
    started = time.perf_counter()
    page.pdf()
    return time.perf_counter() - started


def measure(folder: Path, browser) -> str:
    model, _ = generated(clearsum.load(LIKE), NUMBERS, CATEGORIES, PAIRS)
    path, data, out = folder / "model.onnx", folder / "rows.parquet", folder / "page.html"
    model.export(path)
    rows_for(model).to_parquet(data)
    report = ["-m", "clearsum_cli", "report", path, "--out", out]
    cases = {
        "Plotly's own page of the components": ([__file__, path, out], 1),
        f"`clearsum report --data`, {ROWS:,} rows": ([*report, "--data", data], TRIALS),
        "`clearsum report`": (report, TRIALS),
    }
    rows = []
    for name, (command, trials) in cases.items():
        wall, processor = min(time_command(*command) for _ in range(trials))
        opening = min(time_opening(browser, out) for _ in range(trials))
        figures = wall, processor, opening, out.stat().st_size / 1e6
        rows.append([name, *(f"{each:.1f}" for each in figures)])
    header = ["Page", "Seconds to write", "Of processor time", "Seconds to open", "MB"]
    printing = f"Printing the last, with every chart, takes {time_printing(browser, out):.0f} s."
    return f"{table(header, rows)}\n\n{printing}"


if __name__ == "__main__":
    if sys.argv[1:]:
        write_with_plotly(*sys.argv[1:])
        sys.exit()
    program = shutil.which("chromium") or shutil.which("google-chrome")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        text = measure(Path(folder), playwright.chromium.launch(executable_path=program))
    write_section("benchmarks.md", "report", text)
