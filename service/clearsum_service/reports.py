"""Each model's report, drawn on first request and kept for as long as the model is served."""

import asyncio
import sys
from http import HTTPStatus
from weakref import WeakKeyDictionary

from clearsum.format.model_file import parse
from clearsum.model import Model

from .deadlines import REPORT_SECONDS, Deadline
from .failures import Failure
from .processes import follow_parent, run_module

# The page's own policy applies as well, and narrows the scripts to its two, by their hashes.
REPORT_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'; img-src data: blob:; frame-ancestors 'none'"
}


class Reports:
    def __init__(self) -> None:
        self._pages: WeakKeyDictionary[Model, bytes] = WeakKeyDictionary()
        self._turn = asyncio.Lock()

    async def page(self, model: Model) -> bytes:
        if model not in self._pages:
            try:
                await Deadline(REPORT_SECONDS).wait(self._draw(model))
            except TimeoutError:
                message = (
                    f"the report was not drawn within {REPORT_SECONDS:g} s; try again later, or "
                    "run `clearsum report` on the model file"
                )
                status = HTTPStatus.SERVICE_UNAVAILABLE
                raise Failure(status, "report_unavailable", message) from None
        return self._pages[model]

    async def _draw(self, model: Model) -> None:
        async with self._turn:
            if model not in self._pages:
                status, page = await run_module(__name__, model.name, feed=model.file.content)
                if status != 0:
                    raise ChildProcessError
                self._pages[model] = page


if __name__ == "__main__":
    content = follow_parent()

    from clearsum.report.page import make_report

    sys.stdout.buffer.write(make_report(Model(parse(content), sys.argv[1])).encode())
