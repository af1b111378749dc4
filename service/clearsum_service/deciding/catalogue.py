"""The models that a server offers, by name, kept in step with their files.

A model comes from its file while that is good, and otherwise from its last good copy. So what a
worker serves does not depend on when it started, nor on which changes it happened to see.

The challenger is loaded with the others, and is then set apart: no caller can name it or list it.
"""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path

from clearsum.errors import ClearsumError, ModelFileError, quote
from clearsum.format.model_file import read_model_file
from clearsum.format.proof import prove
from clearsum.model import Model
from clearsum.scoring.session import Device

from ..failures import Failure
from .challenge import can_challenge, what_it_predicts
from .last_good import LastGood

logger = logging.getLogger("bentoml.clearsum")

Stamp = tuple[int, ...]


@dataclass(frozen=True)
class _Offer:
    """`refused` says why each file is not being served. `lacking` has the names among those that
    the server has served, but whose copies this worker cannot load either. The challenger is in
    none of these."""

    models: dict[str, Model] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    lacking: frozenset[str] = frozenset()
    challenger: Model | None = None


class Catalogue:
    """The offer is replaced whole, so that requests can read it while `refresh` is on a thread."""

    def __init__(
        self,
        source: Path,
        device: Device,
        default: str | None,
        copies: Path,
        shadow: str | None = None,
    ) -> None:
        self._source, self._device, self._default, self._shadow = source, device, default, shadow
        self._last_good = LastGood(copies)
        self._offer = _Offer()
        # By name, for every file, the challenger's too.
        self._loaded: dict[str, Model] = {}
        self._faults: dict[str, str] = {}
        self._seen = self._survey()
        self._tried: dict[Path, Stamp] = {}
        self._copies_loaded: dict[str, Stamp] = {}
        self._apply(self._seen)

    @property
    def models(self) -> Mapping[str, Model]:
        return self._offer.models

    @property
    def refused(self) -> Mapping[str, str]:
        return self._offer.refused

    @property
    def refused_count(self) -> int:
        """How many files were refused, with the challenger's."""
        return len(self._faults)

    @property
    def challenger(self) -> Model | None:
        return self._offer.challenger

    @property
    def challengers(self) -> Mapping[str, Model]:
        """The challenger, under the name of each model that it shadows."""
        pairs = ((name, self.challenger_of(model)) for name, model in self.models.items())
        return {name: challenger for name, challenger in pairs if challenger}

    @property
    def default_name(self) -> str | None:
        """The model for a caller who names none: the one that was chosen, or the only one."""
        offer = self._offer
        if self._default is not None or len(offer.models) + len(offer.lacking) != 1:
            return self._default
        return next(iter(offer.models or offer.lacking))

    @property
    def problem(self) -> str | None:
        """Why this worker lacks a model that callers rely on, if it does."""
        offer = self._offer
        if offer.lacking:
            return "; ".join(offer.refused[name] for name in sorted(offer.lacking))
        return None if offer.models else f"no model can be loaded from {self._source}"

    def check(self) -> None:
        """At start-up, every file must be good."""
        if self._shadow is not None and self._shadow == self._default:
            raise ClearsumError(f"{quote(self._shadow)} cannot be both the default and the shadow")
        if self.models and self._default not in (None, *(path.stem for path in self._seen)):
            raise ClearsumError(
                f"the default model {quote(self._default)} is not in {self._source}; "
                f"the models are: {', '.join(self.models)}"
            )
        if not self._seen:
            raise ModelFileError(f"there is no .onnx file at {self._source}")
        if self._faults:
            raise ModelFileError("\n".join(self._faults.values()))
        if self._shadow is not None and (problem := self._shadow_problem()):
            raise ClearsumError(problem)

    def refresh(self) -> None:
        """Act once the files have stopped changing, and log what that changed."""
        before, faults = self._offer, self._faults
        previous, self._seen = self._seen, self._survey()
        # A file that is still being written counts as it last did, and holds up no other.
        settled = dict(self._seen.items() & previous.items())
        changing = (self._seen.keys() | previous.keys()) - settled.keys()
        self._apply(settled | {path: self._tried[path] for path in changing & self._tried.keys()})
        for _, cause in self._faults.items() - faults.items():
            logger.error("a model file was refused: %s", cause)
        for name, model in self.models.items() - before.models.items():
            logger.info("now serving %s, with the id %s", name, model.id)
        for name in before.models.keys() - self.models.keys():
            logger.info("no longer serving %s", name)
        if self._shadow and (self.challenger, self.models) != (before.challenger, before.models):
            if problem := self._shadow_problem():
                logger.warning("nothing is shadowed: %s", problem)
            for name, challenger in self.challengers.items():
                logger.info("now shadowing %s, with the id %s", name, challenger.id)

    def challenger_of(self, model: Model) -> Model | None:
        challenger = self._offer.challenger
        return challenger if challenger and can_challenge(challenger, model) else None

    def find(self, name: str | None) -> Model:
        if name is None:
            name = self.default_name
        offer = self._offer
        if name in offer.models:
            return offer.models[name]
        if name in offer.refused:
            # Where the server keeps its files is not the caller's business.
            folder = self._source if self._source.suffix != ".onnx" else self._source.parent
            cause = offer.refused[name].replace(f"{folder}{os.sep}", "")
            raise Failure(HTTPStatus.SERVICE_UNAVAILABLE, "model_unavailable", cause)
        if not offer.models:
            raise Failure(HTTPStatus.SERVICE_UNAVAILABLE, "no_models", "no model can be loaded")
        offered = ", ".join(sorted({*offer.models, *offer.lacking}))
        if name is None:
            message = f'several models are served; set "model" to one of: {offered}'
            raise Failure(HTTPStatus.UNPROCESSABLE_ENTITY, "model_required", message)
        message = f"there is no model {quote(name)}; the models are: {offered}"
        raise Failure(HTTPStatus.NOT_FOUND, "unknown_model", message)

    def _shadow_problem(self) -> str | None:
        challenger, models = self._offer.challenger, self.models.values()
        if challenger is None:
            return (
                f"there is no model {quote(self._shadow)} in {self._source} to be the shadow; "
                f"serve a folder that holds it too. The models are: {', '.join(self.models)}"
            )
        if not models:
            return (
                f"the shadow {challenger.name} is the only model; serve a folder that holds another"
            )
        if not any(can_challenge(challenger, each) for each in models):
            targets = "; ".join(map(what_it_predicts, [challenger, *models]))
            return (
                f"the shadow needs the target and the labels of a model that is served: {targets}"
            )
        return None

    def _survey(self) -> dict[Path, Stamp]:
        try:
            is_folder = self._source.is_dir()
            paths = sorted(self._source.glob("[!.]*.onnx")) if is_folder else [self._source]
        except OSError:
            return {}
        return {path: stamp for path in paths if (stamp := _stamp(path)) is not None}

    def _apply(self, stamps: dict[Path, Stamp]) -> None:
        models, refused = dict(self._loaded), dict(self._faults)
        for path in sorted(path for path, _ in stamps.items() - self._tried.items()):
            try:
                models[path.stem] = self._load(path, models.get(path.stem))
            except ClearsumError as error:
                refused[path.stem] = str(error)
                continue
            refused.pop(path.stem, None)
            self._copies_loaded.pop(path.stem, None)
            if _stamp(path) == stamps[path]:  # Or another worker may have kept a newer one.
                self._last_good.keep(models[path.stem])
        self._tried = stamps

        names, copied = {path.stem for path in (*stamps, *self._seen)}, self._last_good.names()
        # The last models outlast their files, since the volume that holds them may be away.
        served = {*models, *copied} - {self._shadow}
        is_last = not names & served
        for name in {*models, *refused, *copied} - names:
            if name in served and (is_last or name == self._default):
                refused[name] = f"the file of the model {name} is gone"
            else:
                models.pop(name, None)
                refused.pop(name, None)
                self._copies_loaded.pop(name, None)
                self._last_good.forget(name)
        for name in models.keys() - copied:  # Something has cleaned the temporary folder.
            self._last_good.keep(models[name])
        for name in refused.keys() & copied:
            self._follow_copy(name, models)
        self._loaded, self._faults = models, refused
        offered = {name: models[name] for name in sorted(models) if name != self._shadow}
        withheld = {name: cause for name, cause in refused.items() if name != self._shadow}
        lacking = frozenset(withheld.keys() & copied - offered.keys())
        self._offer = _Offer(offered, withheld, lacking, models.get(self._shadow or ""))

    def _follow_copy(self, name: str, models: dict[str, Model]) -> None:
        path = self._last_good.path(name)
        if (stamp := _stamp(path)) and stamp != self._copies_loaded.get(name):
            try:
                models[name] = self._load(path, models.get(name))
            except ClearsumError:
                if name in models:  # Mend the copy, for the workers that lack the model.
                    self._last_good.keep(models[name])
            else:
                self._copies_loaded[name] = stamp

    def _load(self, path: Path, served: Model | None) -> Model:
        try:
            if not path.is_file():  # Reading a pipe would never end.
                raise ModelFileError(f"cannot load {path}: it is not a file")
            file = read_model_file(path)
            if served is not None and served.id == file.id:
                return served
            for check in prove(file):
                if check.failure:
                    fault = f"{check.claim} fails: {check.failure}"
                    raise ModelFileError(f"cannot load {path}: {fault}")
            return Model(file, path.stem, self._device, graph_only=True)
        except ClearsumError:
            raise
        except Exception as error:  # No damage to one file may keep the others from loading.
            raise ModelFileError(f"cannot load {path}: {error!r}") from error


def _stamp(path: Path) -> Stamp | None:
    """Return what changes when the file does, or None if there is no file."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_ctime_ns
