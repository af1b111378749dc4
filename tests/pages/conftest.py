import os
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from example_models.renew import MARKUP, STORED, marked_up_frame
from support import PAGE_KEY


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
def marked_up(tmp_path_factory):
    """A model, and its data, where a column, a level and a label are all markup."""
    folder = tmp_path_factory.mktemp("marked")
    marked_up_frame().to_csv(folder / "data.csv", index=False)
    shutil.copy(STORED / "marked_up.onnx", folder / "<b> #1.onnx")
    return folder / "<b> #1.onnx", folder / "data.csv", MARKUP
