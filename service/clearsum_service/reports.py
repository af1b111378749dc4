"""Each model's report, drawn on first request and kept for as long as the model is served."""

import asyncio
import sys
from functools import cache
from http import HTTPStatus
from weakref import WeakKeyDictionary

from clearsum.format.model_file import parse
from clearsum.model import Model
from clearsum.report.script import page_script

from .deadlines import REPORT_SECONDS, Deadline
from .failures import Failure
from .processes import follow_parent, run_module

# Relative to the page, so that it also works behind a proxy that adds a prefix.
SCRIPT_ADDRESS = "report.js"


@cache
def report_script() -> bytes:
    return page_script().encode()


class Reports:
    def __init__(self) -> None:
        self._pages: WeakKeyDictionary[Model, dict[str, bytes]] = WeakKeyDictionary()
        self._turn = asyncio.Lock()

    async def page(self, model: Model, is_for_browser: bool) -> bytes:
        """The service's content security policy runs no script that stands in a page, so a browser
        is sent one that links to it. Any other caller gets the one file that works offline."""
        address = SCRIPT_ADDRESS if is_for_browser else ""
        drawn = self._pages.setdefault(model, {})
        if address not in drawn:
            try:
                await Deadline(REPORT_SECONDS).wait(self._draw(model, address))
            except TimeoutError:
                message = (
                    f"the report was not drawn within {REPORT_SECONDS:g} s; try again later, or "
                    "run `clearsum report` on the model file"
                )
                status = HTTPStatus.SERVICE_UNAVAILABLE
                raise Failure(status, "report_unavailable", message) from None
        return drawn[address]

    async def _draw(self, model: Model, address: str) -> None:
        async with self._turn:
            if address not in self._pages[model]:
                content = model.file.content
                status, page = await run_module(__name__, model.name, address, feed=content)
                if status != 0:
                    raise ChildProcessError
                self._pages[model][address] = page


if __name__ == "__main__":
    content = follow_parent()

    from clearsum.report.page import make_report

    name, address = sys.argv[1:]
    report = make_report(Model(parse(content), name), script_address=address)
    sys.stdout.buffer.write(report.encode())
