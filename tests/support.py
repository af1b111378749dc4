"""Data, models and servers that several test files need."""

import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import asynccontextmanager, contextmanager
from dataclasses import fields
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
from prometheus_client.parser import text_string_to_metric_families
from starlette.routing import Router
from starlette.testclient import TestClient

import clearsum
from clearsum.cells.frame import as_frame
from clearsum.core.baseline import make_baseline
from clearsum.core.formula import Formula
from clearsum.core.tasks import LINKS
from clearsum.format.finishing import Declaration, Population, finish
from clearsum.format.metadata import ComponentInfo, Metadata, TrainingSummary
from clearsum.format.model_file import write_model_file
from clearsum.format.probes import probe_rows
from clearsum_service.deciding.predictor import Order
from clearsum_service.settings import Settings
from clearsum_service.web.api import Api
from clearsum_service.web.routes.predict import write_reply
from clearsum_service.worker import Worker
from clearsum_training.engine.positions import locate_rows
from clearsum_training.engine.sample import deal_rows
from clearsum_training.losses.likelihoods import SquaredLoss
from clearsum_training.options import make_options
from clearsum_training.prepare.dataset import prepare
from clearsum_training.recipe import RECIPE
from clearsum_training.training import train
from core_support import fit_context, random_formula  # noqa: F401

ROOT = Path(__file__).parent.parent
PAGE_KEY = "pages-0123456789abcdef"
TARGETS = {"binary": "approved", "multiclass": "grade", "regression": "amount"}
TASK_OPTIONS = {
    task: {
        "target": target,
        "ignore": [other for other in TARGETS.values() if other != target],
        "special": {"months": [-9, -7]},
    }
    for task, target in TARGETS.items()
}
CLAIMS_OPTIONS = {"target": "claims", "task": "poisson", "exposure": "years", "ignore": "rate"}


def mixed_frame(rows, seed=0):
    """Numbers, codes, levels, a boolean and gaps, all of which matter to three targets."""
    random = np.random.default_rng(seed)
    income, debt = random.normal(size=(2, rows)).round(3)
    months = np.where(
        random.random(rows) < 0.3, random.choice([-9, -7], rows), random.integers(0, 60, rows)
    )
    region = random.choice(["north", "south", "east"], rows).astype(object)
    owner = random.random(rows) < 0.4
    income_gone, debt_gone, region_gone = random.random((3, rows)) < 0.1
    signal = (
        np.where(income_gone, 1.5, income)
        + np.where(income_gone | debt_gone, 2.0 * (income_gone & debt_gone), 1.5 * income * debt)
        + np.select([months == -9, months == -7], [2.0, -2.0], months / 30 - 1)
        + np.where(region_gone, -1.5, 1.5 * (region == "north"))
        + 1.5 * owner
    )
    noisy = signal + random.normal(0, 0.5, rows)
    return pd.DataFrame(
        {
            "income": np.where(income_gone, np.nan, income),
            "debt": np.where(debt_gone, np.nan, debt),
            "months": months,
            "region": np.where(region_gone, None, region),
            "owner": owner,
            "approved": np.where(noisy > 1, "yes", "No"),
            "grade": np.array(["low", "Mid", "top"])[np.digitize(noisy, [0, 2])],
            "amount": noisy.round(4),
        }
    )


def claims_frame(rows, seed=0):
    """Counts whose rate is `rate`, and each policy's exposure."""
    random = np.random.default_rng(seed)
    age, years = random.integers(18, 80, rows), random.uniform(0.1, 1, rows).round(2)
    area = random.choice(["city", "town", "country"], rows)
    rate = np.exp(0.8 * (area == "city") + (50 - age) / 40)
    columns = {"age": age, "area": area, "years": years, "claims": random.poisson(rate * years)}
    return pd.DataFrame(columns | {"rate": rate})


def as_records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def form_for(model, record, **more):
    """Return what a browser sends for the model's form, with a new ticket."""
    typed = {f"input:{name}": record[name] for name in model.encoder.names}
    return {"id": model.id, "ticket": uuid.uuid4().hex, **typed, **more}


def tensors_of(records):
    kinds = {"region": "BYTES", "owner": "BOOL"}
    return [
        {"name": name, "shape": [len(records)], "datatype": kinds.get(name, "FP64")}
        | {"data": [each[name] for each in records]}
        for name in records[0]
    ]


def prepared(frame, recipe=RECIPE, **options):
    options = make_options({"target": "y", "threads": 1, **options})
    return prepare(as_frame(frame), options, recipe=recipe)


def trained(frame, **options):
    return train(prepared(frame, **options))


def train_to(path, frame, **options):
    write_model_file(trained(frame, **options), path)
    return clearsum.load(path)


def trained_model(frame, **options):
    return clearsum.Model(trained(frame, **options), "model")


def uniform_frame(random, rows, names):
    return pd.DataFrame(random.random((rows, len(names))), columns=list(names))


def sample_of(data, device):
    rows = data.training
    positions, _ = locate_rows(data.features, rows.values, rows.weights, device)
    return deal_rows(
        positions, rows.target, rows.weights, SquaredLoss(), data.validation, fit_context()
    )[0]


def component_names(result):
    return [component.name for component in result.metadata.components]


def random_model(features, components):
    """Return a regression's model file, with random tables."""
    random = np.random.default_rng(0)
    tables = tuple(
        random.normal(size=[*(features[index].axis(len(each)).size for index in each), 1])
        for each in components
    )
    return finished(Formula(tuple(features), tuple(components), tables, np.zeros(1)))


def metadata_for(model, hierarchy="strong"):
    outputs = len(model.intercept)
    task = "regression" if outputs == 1 else "multiclass"
    names = [tuple(model.features[index].name for index in each) for each in model.components]
    values = np.zeros((1, len(model.features)))
    return Metadata(
        task=task,
        task_parameter=None,
        offsets=(),
        baseline=make_baseline(model.features, values, model.scores(values)),
        link=LINKS[task],
        hierarchy=hierarchy,
        target="y",
        labels=tuple(range(outputs)) if outputs > 1 else (),
        unseen="average",
        features=model.features,
        shares={each.name: (1 / each.axis().size,) * each.axis().size for each in model.features},
        components=[
            ComponentInfo(name=" & ".join(each), features=each, importance=1) for each in names
        ],
        training=TrainingSummary(
            rows=0,
            features=0,
            left_out={},
            data_sha256="",
            validation="random",
            held_out_rows=0,
            held_out={},
            path=(),
            notes=(),
            loss=None,
            options={},
        ),
    )


def finished(formula, described_like=None, values=None, **changes):
    """Take bare tables through `finish`, as if every slot were equally common.

    `values` are the rows that describe it, and `changes` are to its `Declaration`.
    """
    metadata = metadata_for(described_like or formula)
    values = probe_rows(formula.features) if values is None else values
    shares = [np.array(each) for each in metadata.shares.values()]
    population = Population(shares, values, np.ones(len(values)), np.zeros(len(values)))
    known = vars(metadata) | {"evidence": {}, "stand_ins": None} | changes
    declared = {field.name: known[field.name] for field in fields(Declaration)}
    return finish(formula, population, Declaration(**declared))


def import_path_with(folder):
    """Return a PYTHONPATH that adds `folder`, so that a child still imports the code under test."""
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def app_in_process(models, **settings):
    """Run the real ASGI app and its worker in this process, with no socket. Yield a client.

    /metrics is the one route that needs a real `server`, since BentoML makes its folder.
    """
    with tempfile.TemporaryDirectory() as home:
        places = {"audit": f"{home}/audit", "jobs": f"{home}/jobs"}
        worker = Worker(Settings(models=models, **places | settings))

        @asynccontextmanager
        async def lifespan(_):
            worker.start()
            yield
            await worker.stop()

        app = Router(default=Api(worker), lifespan=lifespan)
        with TestClient(app, "http://127.0.0.1", client=("127.0.0.1", 1)) as client:
            client.follow_redirects = False
            yield client


async def answer(worker, request, caller):
    """Return the reply to a `PredictRequest`, with no HTTP around it."""
    order = Order(worker.catalogue.find(request.model), request.records, request.references, caller)
    sections = write_reply(await worker.predictor.decide(order), request.explain)
    return b"".join(piece for section in sections for piece in section)


@contextmanager
def server(*arguments, module="clearsum_cli", folder=None, **variables):
    """Start a real server on loopback. Yield a client, with its `process` and `output()` added."""
    port = free_port()
    command = [sys.executable, "-m", module, "serve", *map(str, arguments), f"--port={port}"]
    with tempfile.TemporaryDirectory() as home:
        own = {"BENTOML_HOME": home, "CLEARSUM_AUDIT": f"{home}/audit", **variables}
        environment = os.environ | {name: str(value) for name, value in own.items()}
        log = Path(home, "server.log")
        with log.open("w") as file:
            process = subprocess.Popen(
                command, stdout=file, stderr=file, cwd=folder or home, env=environment
            )
        try:
            with httpx.Client(
                base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60
            ) as client:
                client.process, client.output = process, log.read_text
                assert wait_until(lambda: process.poll() is not None or is_ready(client))
                assert process.poll() is None, client.output()
                yield client
        finally:
            process.terminate()
            process.wait(60)


def metric(client, name, /, **labels):
    """Return the sum of the samples that have this name and these labels."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == name and sample.labels.items() >= labels.items()
    )


def refusal(reply):
    """Check the shape of an error, and return its status and code."""
    assert set(reply.json()["error"]) == {"code", "message", "details"}
    return reply.status_code, reply.json()["error"]["code"]


def is_ready(client):
    try:
        return client.get("/readyz", headers={"Connection": "close"}).is_success
    except httpx.TransportError:
        return False


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return holds
