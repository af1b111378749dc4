import os
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from support import PAGE_KEY, TASK_OPTIONS, train_to

MARKUP = '<img src=x onerror="alert(1)"> $x^$ {{7*7}}'


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not (program or os.environ.get("CLEARSUM_TEST_EVERYTHING")):
        pytest.skip("needs Chromium")
    # No name resolves, so that the browser itself reaches nothing but loopback.
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[offline])


@pytest.fixture
def page(browser):
    """A tab that fails the test if a script breaks, a dialog opens or another host is asked."""
    login = {"username": "me", "password": PAGE_KEY}
    faults = []
    tab = browser.new_page(viewport={"width": 1200, "height": 900}, http_credentials=login)
    own = (None, "127.0.0.1")
    tab.on("request", lambda each: urlsplit(each.url).hostname in own or faults.append(each.url))
    tab.on("pageerror", lambda each: faults.append(each))
    tab.on("dialog", lambda each: (faults.append(each), each.dismiss()))
    yield tab
    tab.close()
    assert not faults


@pytest.fixture(scope="session")
def marked_up(frame, tmp_path_factory):
    """A model, and its data, where a column, a level and a label are all markup."""
    folder = tmp_path_factory.mktemp("marked")
    rows = frame.replace({"north": MARKUP, "yes": f"y{MARKUP}"}).rename(columns={"debt": MARKUP})
    rows.to_csv(folder / "data.csv", index=False)
    train_to(folder / "<b> #1.onnx", rows, **TASK_OPTIONS["binary"])
    return folder / "<b> #1.onnx", folder / "data.csv", MARKUP
