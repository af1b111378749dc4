import ast
import re
import shutil

import pytest

import clearsum
from clearsum.files.writing import write_rows
from clearsum_cli.loans import generate_applications
from clearsum_service.keys import Keys
from clearsum_service.settings import Settings
from clearsum_training.options import Options
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

PACKAGES = [
    ROOT / "clearsum",
    *(ROOT / each / f"clearsum_{each}" for each in ("training", "service", "cli")),
]
ARCHITECTURE = (ROOT / "docs" / "architecture.md").read_text()


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def anchors(page):
    """Return the anchors of a page's headings, as GitHub spells them."""
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            assert anchor in anchors(target)


def places_of(path):
    """The docs give a path from the repository's root, or from inside a package."""
    return [folder / path for folder in (ROOT, *PACKAGES) if (folder / path).exists()]


def defined_names(module):
    """Return a module's functions, classes and constants, and its methods as `Class.method`."""
    names = set()
    for node in ast.parse(module.read_text()).body:
        if isinstance(node, ast.Assign):
            names.update(map(ast.unparse, node.targets))
        elif hasattr(node, "name"):
            names.add(node.name)
            names.update(f"{node.name}.{each.name}" for each in node.body if hasattr(each, "name"))
    return names


@pytest.mark.parametrize("page", ["architecture.md", "development.md", "decision-log.md"])
def test_the_paths_and_names_of_the_code_exist(page):
    text = (ROOT / "docs" / page).read_text()
    paths = re.findall(r"[` ]([\w.][\w./-]*(?:/|\.py|\.toml|\.onnx)|\.ci/\w+)`", text)
    names = re.findall(r"`([\w.]+)`\s+in\s+`([\w/]+\.py)`", text)
    assert paths and names
    assert [path for path in paths if not places_of(path)] == []
    for name, path in names:
        assert any(name in defined_names(module) for module in places_of(path)), (name, path)


def test_the_map_of_folders_is_true_and_whole():
    _, tree = blocks("architecture.md", "text")
    listed = {}
    for package, *lines in map(str.splitlines, tree.split("\n\n")):
        listed[ROOT / package] = {ROOT / package / line.split()[0] for line in lines}
    assert set(listed) == set(PACKAGES)
    for package, entries in listed.items():
        assert [entry for entry in entries if not entry.exists()] == []
        assert {each.parent for each in package.glob("*/__init__.py")} - entries == set()


def test_the_interface_for_our_own_packages_exists():
    model = clearsum.load(ROOT / "exported_models" / "loans.onnx")
    owners = {"model": model, "explanation": model.explain([dict.fromkeys(model.features)])}
    named = re.findall(r"`(model|explanation)\.(?!py`)(\w+)", ARCHITECTURE)
    assert {owner for owner, _ in named} == set(owners)
    assert [name for owner, name in named if not hasattr(owners[owner], name)] == []


def first_columns(page):
    """Return the names that have a row in a table, and not merely a mention on the page."""
    cells = re.findall(r"^\| (.*?) \|", (ROOT / "docs" / page).read_text(), re.M)
    return set(re.findall(r"`(\w+)`", " ".join(cells)))


def test_every_option_and_setting_is_documented():
    assert set(Options.model_fields) - first_columns("training.md") == set()
    settings = first_columns("operations.md") | first_columns("limits.md")
    assert set(map(str.upper, Settings.model_fields)) - settings == set()


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks("python.md", "python")), names)
    assert (names["result"].prediction == names["y"]).mean() > 0.95
    robust, rows = names["robust"], names["X"]
    described = robust.model_.describe()
    assert described["training"]["loss"] == "huber"
    assert len(described["components"]) <= 3
    assert robust.score(rows.drop(columns="mean area"), rows["mean area"]) > 0.95


def test_the_example_keys_load(tmp_path):
    (tmp_path / "keys.toml").write_text(*blocks("operations.md", "toml"))
    assert Keys.read(tmp_path / "keys.toml").rights["audit-team"] == {"decisions"}


def test_the_examples_of_editing_run(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "exported_models" / "loans.onnx", tmp_path)
    for seed, name in enumerate(("loans.csv", "next-quarter.csv")):
        write_rows(generate_applications(2000, seed), tmp_path / name)
    (tmp_path / "changes.yaml").write_text(*blocks("editing.md", "yaml"))
    for line in blocks("editing.md", "sh")[0].splitlines():
        assert cli(*line.split()[1:])[::2] == (0, "")
    exec(*blocks("editing.md", "python"), {})
    history = clearsum.load("card.onnx").describe()["history"]
    assert [step["action"] for step in history] == ["edit", "band", "refit"]
