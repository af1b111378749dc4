"""Reasons point to the bad outcome, and everything that shows them says which that is."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import clearsum
from clearsum_training import AdditiveClassifier, AdditiveRegressor
from support import prepared


def loans(good="good", bad="bad", rows=400):
    """Debt makes the bad outcome likelier, and income the good one."""
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(rows, 2)), columns=["debt", "income"])
    return data.assign(y=np.where(data.debt - data.income > random.logistic(size=rows), bad, good))


def reasons_for(data, **options):
    dataset = prepared(data, **options)
    return dataset.policy.reasons_for(dataset.options.target, dataset.target.labels)


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize(
    "labels",
    [
        ("good", "bad"),
        ("Fully Paid", "Charged Off"),
        ("repaid", "default"),
        ("no_default", "default"),
        ("NonFraud", "Fraud"),
        ("performing", "nonperforming"),
        ("paid", "not fully paid"),
        ("APPROVED", "DECLINED"),
        ("current", "Notice of default"),
        ("low risk", "high risk"),
        ("stayed", "left"),
        ("didn't default", "defaulted"),
        ("Low default risk", "High default risk"),
        ("unlikely to churn", "likely to churn"),
        ("fraud-free", "fraud"),
        ("Approved: Yes", "Approved: No"),
        ("Not to policy. Status: Paid", "Not to policy. Status: Written off"),
    ],
)
def test_plain_labels_are_followed_whichever_is_positive(labels, positive):
    assert reasons_for(loans(*labels), positive=labels[positive]) == f"y = {labels[1]}"


@pytest.mark.parametrize("labels", [(0, 1), ("no", "yes"), ("a", "b"), ("default", "late")])
def test_other_labels_keep_the_positive_class(labels):
    assert reasons_for(loans(*labels)) == f"y = {labels[1]}"


@pytest.mark.parametrize(
    ("labels", "adverse", "wanted"),
    [
        (("good", "bad"), "higher", "good"),
        (("good", "bad"), "Good", "good"),
        (("good", "bad"), "LOWER", "bad"),
        ((1, 0), "0", 0),
        ((2, 1), 1.0, 1),
        ((True, False), "false", False),
        (("EU", "NA"), "NA", "NA"),
    ],
)
def test_what_is_stated_wins(labels, adverse, wanted):
    assert reasons_for(loans(*labels), adverse=adverse) == f"y = {wanted}"


def test_an_unknown_label_is_refused_with_the_choices():
    with pytest.raises(clearsum.ClearsumError, match="'ugly' is not one of 'bad', 'good', 'hig"):
        prepared(loans(), adverse="ugly")
    with pytest.raises(clearsum.ClearsumError, match="'bad' is not one of 'higher', 'lower'"):
        prepared(loans(), target="income", adverse="bad")


def test_a_target_that_is_named_for_the_good_outcome_draws_a_note():
    data = loans(1, 0).rename(columns={"y": "loan_repaid"})
    assert "set the option adverse to 0" in prepared(data, target="loan_repaid").notes[0]
    assert not prepared(data, target="loan_repaid", adverse="0").notes


def test_the_declined_are_given_their_weaknesses(cli, tmp_path):
    data, model = tmp_path / "loans.csv", tmp_path / "m.onnx"
    loans().to_csv(data, index=False)
    for flags, label, reason in ([], "bad", "debt"), (["--adverse", "good"], "good", "income"):
        _, summary, progress = cli("train", data, "--target", "y", "--out", model, *flags)
        assert "0% main effects\n" in progress and "% all rows\n" in progress
        result = clearsum.load(model).explain([{"debt": 2, "income": 1}])
        assert [each["feature"] for each in result.reasons[0]] == [reason]
        assert result.reasons_for == f"y = {label}"
        for text in (summary, cli("inspect", model)[1]):
            assert f"Reasons for: y = {label}\n" in text


def test_the_estimators_take_adverse():
    data = loans(1, 0)
    X, y = data[["debt", "income"]], data.y
    for given in ({"adverse": 0}, {"options": {"adverse": "lower"}}):
        fitted = pickle.loads(pickle.dumps(AdditiveClassifier(**given).fit(X, y)))
        assert fitted.explain(X).reasons_for == "y = 0"
    assert AdditiveRegressor(adverse="lower").fit(X, y).explain(X).reasons_for == "lower y"


def test_text_outside_the_outputs_encoding_is_printed(tmp_path):
    loans("remboursé", "impayé").to_csv(tmp_path / "loans.csv", index=False)
    command = ["train", "loans.csv", "--target", "y", "--out", "m.onnx", "--dry-run"]
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = subprocess.check_output(
        [sys.executable, "-m", "clearsum_cli", *command], cwd=tmp_path, env=os.environ | ascii_only
    )
    assert rb"rembours\xe9" in output
