"""Fit claim counts with an exposure, on the French motor data of CASdatasets.

python benchmarks/insurance.py DATA_FOLDER
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import train_test_split

from datasets import TARGET
from pages import table, write_section
from tools import train_clearsum

EXPOSURE = "Exposure"

if __name__ == "__main__":
    frame = pd.read_parquet(Path(sys.argv[1]) / "fremtpl2freq.parquet")
    train, test = train_test_split(frame, test_size=0.2, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        model = train_clearsum(train, Path(folder), task="poisson", exposure=EXPOSURE)
    rate, components = train[TARGET].sum() / train[EXPOSURE].sum(), model.describe()["components"]
    rows = [
        [
            name,
            f"{mean_poisson_deviance(test[TARGET], predict(test)):.5f}",
            f"{predict(train).sum() / train[TARGET].sum():.6f}",
        ]
        for name, predict in (
            ("A constant rate", lambda part: rate * part[EXPOSURE]),
            (f"Clearsum, {len(components)} components", model.predict),
        )
    ]
    header = ["Model", "Test deviance", "Predicted over actual claims, in training"]
    write_section("benchmarks.md", "insurance", table(header, rows))
