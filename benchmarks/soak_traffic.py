"""The callers of benchmarks/soak.py, and what they were told."""

import io
import itertools
import random
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

import httpx
import pyarrow.csv

from clearsum_cli.loans import TARGET, generate_applications
from soak_rig import MODELS

LARGE_RECORDS, JOB_ROWS = 1000, 2000
PATIENCE_SECONDS = 180
ROWS = generate_applications(JOB_ROWS).drop_columns(TARGET)
RECORDS = ROWS.to_pylist()


class Answer(NamedTuple):
    decision_id: str
    model_id: str
    score: float


class Traffic:
    """Every record has a reference of its own. `answers` has the decision that each was given, and
    `faults` has what went wrong, under the name of the check that it fails."""

    def __init__(self, url: str, seed: int) -> None:
        self.client = httpx.Client(base_url=url, trust_env=False, timeout=60)
        self.answers: dict[str, Answer] = {}
        self.faults: defaultdict[str, list[str]] = defaultdict(list)
        self.counts: Counter[str] = Counter()
        self._answered: list[Answer] = []
        self._numbers, self._is_over = itertools.count(), threading.Event()
        # What each caller does, and how many seconds it rests in between.
        callers = [
            *[(self._single, 0.02)] * 3,
            (self._large, 5),
            (self._infer, 0.05),
            (self._look_up, 0.05),
            (self._job, 10),
        ]
        self._threads = [
            threading.Thread(target=self._repeat, args=(*caller, f"{seed}-{place}"), daemon=True)
            for place, caller in enumerate(callers)
        ]
        for thread in self._threads:
            thread.start()

    def finish(self) -> None:
        self._is_over.set()
        for thread in self._threads:
            thread.join()

    def _repeat(self, call: Callable[[random.Random], None], rest: float, seed: str) -> None:
        draw = random.Random(seed)
        while not self._is_over.wait(rest):
            try:
                call(draw)
            except Exception as error:
                self.faults["replies"].append(f"{call.__name__}: {error!r}")

    def _try(self, method: str, path: str, **request) -> httpx.Response | None:
        """Return None if the server is away, busy or without its log, as it may be."""
        try:
            reply = self.client.request(method, path, **request)
        except httpx.TransportError:
            return None
        if reply.status_code == 429 or (reply.status_code == 503 and "log_unav" in reply.text):
            return None
        return reply

    def _insist(self, method: str, path: str, **request) -> httpx.Response:
        end = time.monotonic() + PATIENCE_SECONDS
        while (reply := self._try(method, path, **request)) is None:
            assert time.monotonic() < end, f"{path} went unanswered"
            self.counts["retries"] += 1
            time.sleep(0.2)
        return reply

    def _note(self, reference: str, answer: Answer) -> None:
        self.answers[reference] = answer
        self._answered.append(answer)

    def _single(self, draw: random.Random) -> None:
        self._predict(draw, 1)

    def _large(self, draw: random.Random) -> None:
        self._predict(draw, LARGE_RECORDS)

    def _predict(self, draw: random.Random, size: int) -> None:
        key = f"request-{next(self._numbers)}"
        references = [f"{key}-{row}" for row in range(size)]
        body = {
            "model": draw.choice([None, *MODELS]),
            "records": draw.sample(RECORDS, size),
            "references": references,
        }
        request = {"json": body, "headers": {"Idempotency-Key": key}}
        reply = _good(self._insist("POST", "/predict", **request))
        assert reply["model"]["name"] == (body["model"] or MODELS[0])
        for reference, each in zip(references, reply["results"], strict=True):
            self._note(reference, Answer(each["decision_id"], reply["model"]["id"], each["score"]))
        self.counts["requests"] += 1
        if draw.random() < 0.1:  # As if the reply had been lost on its way.
            self.counts["repeats"] += 1
            if _good(self._insist("POST", "/predict", **request)) != reply:
                self.faults["doubled"].append(f"a repeat of {key} got another reply")

    def _infer(self, draw: random.Random) -> None:
        """It has no key, so it is never sent again."""
        reference = f"infer-{next(self._numbers)}"
        record = draw.choice([each for each in RECORDS[:100] if None not in each.values()])
        inputs = [
            {"name": name, "shape": [1], "datatype": "BYTES", "data": [cell]}
            if isinstance(cell, str)
            else {"name": name, "shape": [1], "datatype": "FP64", "data": [float(cell)]}
            for name, cell in record.items()
        ]
        path, body = f"/v2/models/{draw.choice(MODELS)}/infer", {"id": reference, "inputs": inputs}
        if (reply := self._try("POST", path, json=body)) is not None:
            told = _good(reply)
            first = {each["name"]: each["data"][0] for each in told["outputs"]}
            self._note(
                reference, Answer(first["decision_id"], told["model_version"], first["score"])
            )
            self.counts["requests"] += 1

    def _look_up(self, draw: random.Random) -> None:
        if not self._answered:
            return
        answer = draw.choice([self._answered[-1], draw.choice(self._answered)])
        reply = self._insist("GET", f"/decisions/{answer.decision_id}")
        if reply.status_code == 404:
            self.faults["lost"].append(f"a look-up missed {answer.decision_id}")
        else:
            assert _good(reply)["score"] == answer.score
        self.counts["look-ups"] += 1

    def _job(self, draw: random.Random) -> None:
        pyarrow.csv.write_csv(ROWS, file := io.BytesIO())
        job = _good(
            self._insist("POST", f"/jobs?model={draw.choice(MODELS)}", content=file.getvalue())
        )
        path, end = f"/jobs/{job['id']}", time.monotonic() + 2 * PATIENCE_SECONDS
        while job["status"] in ("queued", "running"):
            assert time.monotonic() < end, f"{path} never ended"
            time.sleep(0.5)
            job = _good(self._insist("GET", path))
        if job["status"] == "succeeded":
            assert self._insist("GET", f"{path}/result").text.count("\n") == JOB_ROWS + 1
        else:  # A job fails for good if it is killed often enough.
            assert job["error"]["code"] == "internal_error", job["error"]
        self.counts[f"jobs {job['status']}"] += 1
        self._insist("DELETE", path)


def _good(reply: httpx.Response) -> dict:
    assert reply.is_success, f"{reply.status_code} {reply.text[:200]}"
    return reply.json()
