"""The public tables that the benchmarks use, and the one way in which they are split.

Each is a Parquet file NAME.parquet in the data folder, with the label in the column `target`.
"""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split

TARGET = "target"
SMALL_TABLE_ROWS = 10_000
MADELON_TEST_ROWS = 600


@dataclass(frozen=True)
class Dataset:
    name: str
    task: str
    rows: int
    published: str

    @property
    def seeds(self) -> tuple[int, ...]:
        """One split of a small table is noisy, so those average three."""
        return (0, 1, 2) if self.rows < SMALL_TABLE_ROWS else (0,)


DATASETS = {
    dataset.name: dataset
    for dataset in (
        Dataset("auto_mpg", "regression", 398, "UCI: Auto MPG"),
        Dataset("energy_heating", "regression", 768, "UCI: Energy Efficiency"),
        Dataset("qsar_fish", "regression", 908, "UCI: QSAR Fish Toxicity"),
        Dataset("german_credit", "binary", 1_000, "UCI: Statlog (German Credit Data)"),
        Dataset("concrete", "regression", 1_030, "UCI: Concrete Compressive Strength"),
        Dataset("madelon", "binary", 2_600, "UCI: Madelon"),
        Dataset("ames", "regression", 2_930, "Journal of Statistics Education: Ames Housing"),
        Dataset("spambase", "binary", 4_601, "UCI: Spambase"),
        Dataset("churn", "binary", 5_000, "MLC++ (also on OpenML): churn"),
        Dataset("optdigits", "multiclass", 5_620, "UCI: Optical Recognition of Handwritten Digits"),
        Dataset("satimage", "multiclass", 6_435, "UCI: Statlog (Landsat Satellite)"),
        Dataset("telco_churn", "binary", 7_043, "IBM sample data: Telco Customer Churn"),
        Dataset("heloc", "binary", 10_459, "FICO: Explainable Machine Learning Challenge"),
        Dataset("bike_sharing", "regression", 17_379, "UCI: Bike Sharing"),
        Dataset("magic", "binary", 19_020, "UCI: MAGIC Gamma Telescope"),
        Dataset("california_housing", "regression", 20_640, "StatLib, in Géron's variant"),
        Dataset("credit_default", "binary", 30_000, "UCI: Default of Credit Card Clients"),
        Dataset("adult", "binary", 48_842, "UCI: Adult"),
        Dataset("covertype", "multiclass", 581_012, "UCI: Covertype"),
    )
}


def split(
    folder: Path, name: str, seed: int = 0, tuning: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the training and test rows.

    With `tuning`, both come from the training rows of seed 0, whose test rows stay untouched.
    """
    frame = pd.read_parquet(folder / f"{name}.parquet")
    if name == "madelon":
        parts = frame[:-MADELON_TEST_ROWS], frame[-MADELON_TEST_ROWS:]
    else:
        parts = _random_split(frame, name, 0 if tuning else seed)
    return _random_split(parts[0], name, seed) if tuning else parts


def _random_split(frame: pd.DataFrame, name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    strata = None if DATASETS[name].task == "regression" else frame[TARGET]
    train, test = train_test_split(frame, test_size=0.2, random_state=seed, stratify=strata)
    return train, test
