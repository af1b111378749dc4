"""Each model's report, drawn on first request and kept for as long as the model is served."""

import asyncio
import sys
from weakref import WeakKeyDictionary

from clearsum.format.model_file import parse
from clearsum.model import Model

from .processes import run_module


class Reports:
    def __init__(self) -> None:
        self._pages: WeakKeyDictionary[Model, bytes] = WeakKeyDictionary()
        self._turn = asyncio.Lock()

    async def page(self, model: Model) -> bytes:
        async with self._turn:
            if model not in self._pages:
                status, page = await run_module(__name__, model.name, feed=model.file.content)
                if status:
                    raise ChildProcessError
                self._pages[model] = page
        return self._pages[model]


if __name__ == "__main__":
    from clearsum.report.page import make_report

    given = Model(parse(sys.stdin.buffer.read()), sys.argv[1])
    sys.stdout.buffer.write(make_report(given).encode())
