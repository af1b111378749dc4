"""What a user of EBM would write in place of `clearsum score --contributions`.

python benchmarks/ebm_script.py fit DATA_FOLDER SET MODEL
python benchmarks/ebm_script.py score MODEL IN.csv OUT.parquet
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd


def fit(data: str, name: str, model: str) -> None:
    # Scoring should not be timed with these imports.
    from datasets import split
    from tools import ebm_of_fifty_components

    Path(model).write_bytes(pickle.dumps(ebm_of_fifty_components(split(Path(data), name)[0])))


def score(model: str, source: str, destination: str) -> None:
    ebm = pickle.loads(Path(model).read_bytes())
    terms = ebm.eval_terms(pd.read_csv(source))
    results = pd.DataFrame(terms, columns=ebm.term_names_, copy=False)
    results["score"] = terms.sum(axis=1) + ebm.intercept_
    results["probability"] = 1 / (1 + np.exp(-results["score"]))
    results.to_parquet(destination)


if __name__ == "__main__":
    {"fit": fit, "score": score}[sys.argv[1]](*sys.argv[2:])
