import re

import pytest

from clearsum_service.keys import Keys
from clearsum_service.settings import Settings
from clearsum_training.options import Options
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [each.lower().replace(" ", "-") for each in headings]


def test_every_option_and_setting_is_documented():
    training, operations = (
        (ROOT / "docs" / each).read_text() for each in ("training.md", "operations.md")
    )
    assert [name for name in Options.model_fields if f"`{name}`" not in training] == []
    assert [name for name in Settings.model_fields if f"`{name.upper()}`" not in operations] == []


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks("python.md", "python")), names)
    assert (names["result"].prediction == names["y"]).mean() > 0.95
    assert len(names["robust"].model_.features) >= 1


def test_the_example_keys_load(tmp_path):
    (tmp_path / "keys.toml").write_text(*blocks("operations.md", "toml"))
    assert Keys(tmp_path / "keys.toml").rights["audit-team"] == {"decisions"}
