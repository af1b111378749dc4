"""What models give through the public interface, in the form that is recorded and compared."""

import csv
import hashlib
import json
import math
from collections import ChainMap

import pandas as pd
import pyarrow.parquet as pq
import torch

import clearsum
from clearsum_training.layers import Calibration, HierarchicalLattice
from release.recording import output_of, plain
from release.surface import training_frame

EXPLANATION_FIELDS = (
    "prediction",
    "probability",
    "score",
    "intercept",
    "offset",
    "contributions",
    "components",
    "attributions",
    "features",
    "reasons",
    "labels",
    "flags",
)


def of_explanation(explanation):
    results = {name: getattr(explanation, name) for name in EXPLANATION_FIELDS}
    results["points"] = explanation.points and {
        name: getattr(explanation.points, name) for name in ("total", "base", "contributions")
    }
    return plain(results | {"arrow columns": explanation.to_arrow().column_names})


def of_model(model, records):
    identity = {name: getattr(model, name) for name in ("name", "id", "features", "labels", "link")}
    results = {"predictions": model.predict(records), **of_explanation(model.explain(records))}
    return plain({"model": identity, **results})


def of_estimator(estimator, records):
    rows = pd.DataFrame(records)
    results = {
        "parameters": estimator.get_params(),
        "n_features_in_": estimator.n_features_in_,
        "feature_names_in_": estimator.feature_names_in_,
        "model id": estimator.model_.id,
        "predictions": estimator.predict(rows),
        "explanation": of_explanation(estimator.explain(rows)),
    }
    if hasattr(estimator, "classes_"):
        results["classes_"] = estimator.classes_
        results["probability"] = estimator.predict_proba(rows)
        results["decision_function"] = estimator.decision_function(rows)
    return plain(results)


def of_score_command(path, records, scratch):
    source, scores = scratch / "records.jsonl", scratch / "scores.parquet"
    source.write_text("".join(json.dumps(record) + "\n" for record in records))
    output_of("score", path, source, "--out", scores, "--contributions", "--reasons")
    table = pq.read_table(scores)
    return {"names": table.column_names, "columns": table.to_pydict()}


def of_inspect_command(path):
    return json.loads(output_of("inspect", path, "--json"))


def of_tables_command(path, scratch):
    """A lattice's table has thousands of rows, so each column is reduced to its hash."""
    output_of("tables", path, "--out", scratch / "tables")
    tables = {}
    for file in sorted((scratch / "tables").glob("*.csv")):
        names, *rows = csv.reader(file.read_text(encoding="utf-8").splitlines())
        tables[file.name] = {
            name: _digest(name, [row[place] for row in rows]) for place, name in enumerate(names)
        }
    return tables


def _digest(name, cells):
    if "relativity" in name:  # A hash would not forgive the last bits of exp.
        return math.fsum(place * float(cell) for place, cell in enumerate(cells, start=1))
    return f"{len(cells)} rows, {hashlib.sha256(json.dumps(cells).encode()).hexdigest()[:16]}"


def of_review(model, protected, changes):
    """These figures are estimates, which a later release may better, so only their names count."""
    frame = training_frame(400, seed=2)
    edited = clearsum.edit(model, [each | {"why": "a reason"} for each in changes])
    component = model.describe()["components"][0]["name"]
    return {
        "evaluate": _outline(clearsum.evaluate(model, frame, protected=protected)),
        "compare": _outline(clearsum.compare(model, edited, frame)),
        "table": dict.fromkeys(model.table(component).column_names, True),
    }


def _outline(value):
    """Keep the keys at every depth. The entries of a list are merged into one."""
    if isinstance(value, dict):
        return {key: _outline(each) for key, each in value.items()}
    if isinstance(value, list):
        entries = [_outline(each) for each in value if isinstance(each, dict)]
        return {"each entry": dict(ChainMap(*entries))}
    return {}


def untrained_network(rows, points, lattice):
    """`lattice` holds the lattice's arguments, with `monotone` as pairs, since it is JSON."""
    monotone = dict(lattice["monotone"])
    return torch.nn.Sequential(
        Calibration.from_quantiles(rows, points=points, monotone=monotone),
        HierarchicalLattice(**lattice | {"monotone": monotone}),
    ).double()
