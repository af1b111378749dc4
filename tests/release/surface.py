"""The names that users rely on. Sets are spelled as dicts, so that they may grow."""

import inspect
import pkgutil
import re
from pathlib import Path

import numpy as np
import yaml

from release.recording import output_of
from support import ROOT, mixed_frame


def commands(*words):
    """Read a command's flags and arguments from its help, and those of all below it."""
    text = output_of(*words, "--help")
    required = re.sub(r"\[.*?\]|\(.*?\)", "", text.partition("\n\n")[0], flags=re.S).split()
    positionals = text.partition("positional arguments:\n")[2].partition("\n\n")[0]
    flags = {
        flag: {
            "takes a value": bool(value),
            "required": flag in required,
            "choices": dict.fromkeys(value.strip("{}").split(",") if "{" in value else (), True),
        }
        for flag, value in re.findall(r"^  (?:-\w, )?(--[\w-]+) ?(\S*)", text, re.M)
    }
    found = {
        " ".join(["clearsum", *words]): {
            "flags": flags,
            "arguments": re.findall(r"^  (\S+)", positionals, re.M),
            "required": [word for word in required if word.startswith("--")],
        }
    }
    for word in re.findall(r"^    (\w\S*)", positionals, re.M):
        found |= commands(*words, word)
    return found


def python_name(name):
    """Describe how a name such as `clearsum:Model.predict` is called."""
    value = pkgutil.resolve_name(name)
    if inspect.isclass(value) and issubclass(value, Exception):
        return {"bases": dict.fromkeys((each.__name__ for each in value.__mro__), True)}
    parameters, required = {}, []
    for place, each in enumerate(inspect.signature(value).parameters.values()):
        facts = parameters[each.name] = {}
        if each.kind is not each.KEYWORD_ONLY:
            facts["place"] = place
        if each.default is each.empty:
            required.append(each.name)
        else:
            facts["default"] = repr(each.default)
    return {"parameters": parameters, "required": required}


def documented_variables():
    """The first column of the tables of settings and limits."""
    pages = [ROOT / "docs" / name for name in ("operations.md", "limits.md")]
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    cells = " ".join(re.findall(r"^\| (.*?) \|", text, re.M))
    return [f"CLEARSUM_{name}" for name in re.findall(r"`([A-Z_]+)`", cells)]


def train(frame, config, out, *flags):
    """Run `clearsum train`. Call it in a scratch folder: models record the names of their files."""
    data = "data.xlsx" if "sheet" in config else "data.csv"
    if "sheet" in config:
        frame.to_excel(data, sheet_name=config["sheet"], index=False)
    else:
        frame.to_csv(data, index=False)
    with Path("config.yaml").open("w") as file:
        yaml.safe_dump(config, file)
    return output_of("train", data, "--config", "config.yaml", "--out", out, *flags)


def training_frame(rows, seed=0):
    """`mixed_frame`, with an ordered category, a code of 0, rare levels and more targets."""
    frame, random = mixed_frame(rows, seed), np.random.default_rng(seed + 100)
    rating = random.integers(0, 5, rows)
    balance = np.where(random.random(rows) < 0.2, 0, random.lognormal(3, 2, rows).round(2))
    trade = np.minimum(random.geometric(0.08, rows), 70)
    effect = frame["amount"] + rating % 4 + 3 * (balance == 0) + np.log1p(balance) + 2 * (trade % 2)
    cost = np.exp(effect / 5).round(3)
    more = {
        "rating": np.array(["A", "B", "C", "D", "unrated"])[rating],
        "balance": balance,
        "trade": [f"trade {each}" for each in trade],
        "shift": random.normal(0, 0.2, rows).round(2),
        "years": random.uniform(0.1, 1, rows).round(2),
        "cost": cost,
        "paid": cost * (random.random(rows) < 0.8),
        "late": np.where(effect > 7, "late", "on time"),
    }
    return frame.assign(**more)
