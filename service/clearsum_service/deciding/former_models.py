"""Models that are read back from the log, to answer a repeat as its first copy was answered."""

import asyncio
from weakref import WeakValueDictionary

from clearsum.format.model_file import ModelFile
from clearsum.model import Model
from clearsum.scoring.session import Device


class FormerModels:
    """Each is loaded once, however many requests want it, and kept only while one does."""

    def __init__(self, device: Device) -> None:
        self._device, self._loading = device, asyncio.Lock()
        self._loaded: WeakValueDictionary[tuple[str, str], Model] = WeakValueDictionary()

    async def load(self, file: ModelFile, name: str) -> Model:
        async with self._loading:
            if (model := self._loaded.get((file.id, name))) is None:
                model = await asyncio.to_thread(Model, file, name, self._device, graph_only=True)
                self._loaded[file.id, name] = model
            return model
