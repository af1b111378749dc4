"""The REST requests that a release is recorded with. Later ones build on earlier ones."""

import base64
import io
import json
import struct

import pandas as pd

from release import rest


def get(path, **more):
    return {"method": "GET", "path": path, **more}


def post(path, **more):
    return {"method": "POST", "path": path, **more}


def encoded(content):
    return base64.b64encode(content).decode()


LOAN = {"income": 0.5, "debt": -1.25, "months": 12, "region": "north", "owner": True}
ODD_LOAN = {"income": None, "debt": 99, "months": -9, "region": "west", "owner": None}
LOANS = [
    LOAN | {"rating": "C", "balance": 250.5, "shift": 0.25},
    ODD_LOAN | {"rating": "unrated", "balance": 0, "shift": -1},
]
CLAIM = {"age": 30, "area": "city", "years": 0.5}
ABSENT = "00000000-0000-4000-8000-000000000000"


def prediction_requests():
    def predict(**fields):
        return post("/predict", json={"model": "binary", "records": [LOAN]} | fields)

    good = predict()
    text = json.dumps(good["json"])
    return {
        **{
            f"predict {name}": predict(model=name, records=LOANS, references=["A-1", 2])
            for name in ("binary", "multiclass", "regression", "gamma", "scorecard")
        },
        "decision with points": get("/decisions/<decision>", caller="auditor"),
        "predict poisson": predict(model="poisson", records=[CLAIM]),
        "decision with an exposure": get("/decisions/<decision>", caller="auditor"),
        "predict briefly": predict(model="scorecard", records=LOANS, explain=False),
        "decision of a brief reply": get("/decisions/<decision>", caller="auditor"),
        "predict with no content type": post("/predict", content=text),
        "predict as curl -d does": post(
            "/predict", content=text, headers={"Content-Type": "application/x-www-form-urlencoded"}
        ),
        "predict with an unused query": good | {"path": "/predict?x=1"},
        "invalid JSON": post("/predict", content='{"records": ['),
        "empty body": post("/predict"),
        "body that is not UTF-8": post("/predict", base64=encoded(b'{"model": "\xff"}')),
        "body that is a list": post("/predict", json=[LOAN]),
        "no records field": post("/predict", json={"model": "binary"}),
        "no records": predict(records=[]),
        "record that is a number": predict(records=[LOAN, 1]),
        "unknown field": predict(colour="red"),
        "explain as text": predict(explain="false"),
        "too few references": predict(records=LOANS, references=["a"]),
        "long reference": predict(references=["x" * 257]),
        "invalid records": predict(records=[LOAN | {"income": "abc"}, LOAN | {"debt": [1]}]),
        "number as text": predict(records=[LOAN | {"income": "0.5"}]),
        "NaN": post("/predict", content=text.replace("0.5", "NaN")),
        "absent features": predict(records=[{"income": 1}]),
        "exposure of 0": predict(model="poisson", records=[CLAIM | {"years": 0}]),
        "unknown model": predict(model="nothing"),
        "no model named": post("/predict", json={"records": [LOAN]}),
        "too many records": predict(records=[{}] * 51),
        "too deep": post("/predict", content="[" * 7 + "]" * 7),
        "too large": post("/predict", spaces=20_001),
        "compressed": good | {"headers": {"Content-Encoding": "gzip"}},
        "cross-site": good | {"headers": {"Sec-Fetch-Site": "cross-site"}},
        "bad body with no key": post("/predict", content="{", caller=None),
        "bad body without the right": post("/predict", content="{", caller="auditor"),
    }


def decision_requests(log):
    lines = (log / "decisions.jsonl").read_text().splitlines()
    ids = {
        f"stored decision {place}": json.loads(line)["decision_id"]
        for place, line in list(enumerate(lines))[::3]
    }
    ids |= {"unknown decision": ABSENT, "malformed decision id": "abc"}
    requests = {name: get(f"/decisions/{each}") for name, each in ids.items()}
    for name in ("stored decision 0", "stored decision 3", "unknown decision"):
        requests[f"page of {name}"] = get(f"/decision?id={ids[name]}")
    requests["decision page with no id"] = get("/decision")
    return {name: request | {"caller": "auditor"} for name, request in requests.items()}


def inference_requests(poisson_id):
    def tensor(name, datatype, *data):
        return {"name": name, "datatype": datatype, "shape": [len(data)], "data": data}

    def infer(**fields):
        return post("/v2/models/poisson/infer", json={"inputs": inputs} | fields)

    def infer_binary(raw, **fields):
        head = json.dumps({"inputs": sized} | fields).encode()
        headers = {rest.JSON_LENGTH: str(len(head)), "Content-Type": "application/octet-stream"}
        return post("/v2/models/poisson/infer", base64=encoded(head + raw), headers=headers)

    age, *others = inputs = [
        tensor("age", "INT32", 30, 99),
        tensor("area", "BYTES", "city", "moon"),
        tensor("years", "FP64", 0.5, 1.0),
    ]
    parts = [
        struct.pack("<2i", 30, 99),
        struct.pack("<I4sI4s", 4, b"city", 4, b"moon"),
        struct.pack("<2d", 0.5, 1.0),
    ]
    sized = [
        {key: each[key] for key in ("name", "datatype", "shape")}
        | {"parameters": {"binary_data_size": len(part)}}
        for each, part in zip(inputs, parts, strict=True)
    ]
    datatypes = {"region": "BYTES", "owner": "BOOL"}
    loans = [tensor(name, datatypes.get(name, "FP64"), LOAN[name], ODD_LOAN[name]) for name in LOAN]
    raw, all_binary = b"".join(parts), {"binary_data_output": True}
    version = f"/v2/models/poisson/versions/{poisson_id}"
    return {
        "v2 infer": infer(id="R-7"),
        "decision of v2 infer": get("/decisions/<decision>", caller="auditor"),
        "v2 infer by version": infer() | {"path": f"{version}/infer"},
        "v2 binary model": post("/v2/models/binary/infer", json={"inputs": loans}),
        "v2 multiclass model": post(
            "/v2/models/multiclass/infer", json={"inputs": loans, "parameters": all_binary}
        ),
        "v2 chosen outputs": infer(
            outputs=[{"name": "score", "parameters": {"binary_data": True}}, {"name": "flags"}]
        ),
        "v2 binary in": infer_binary(raw),
        "v2 binary in and out": infer_binary(raw, parameters=all_binary),
        "v2 too few bytes": infer_binary(raw[:-1]),
        "v2 bad JSON length": infer() | {"headers": {rest.JSON_LENGTH: "abc"}},
        "v2 invalid JSON": post("/v2/models/poisson/infer", content="{"),
        "v2 no inputs": post("/v2/models/poisson/infer", json={}),
        "v2 absent tensor": infer(inputs=others),
        "v2 tensor twice": infer(inputs=[age, *inputs]),
        "v2 bad shape": infer(inputs=[age | {"shape": [1, 2]}, *others]),
        "v2 bad datatype": infer(inputs=[age | {"datatype": "TEXT"}, *others]),
        "v2 unequal lengths": infer(inputs=[tensor("age", "INT32", 30), *others]),
        "v2 invalid record": infer(inputs=[tensor("age", "BYTES", "a", "b"), *others]),
        "v2 unknown output": infer(outputs=[{"name": "nothing"}]),
        "v2 infer of an unknown model": infer() | {"path": "/v2/models/nothing/infer"},
        **{
            f"GET {path}": get(path)
            for path in (
                "/v2/models/multiclass",
                "/v2/models/nothing",
                "/v2/models/nothing/ready",
                "/v2/models/poisson/versions/1",
                "/v2/models/poisson/versions/1/ready",
                "/v2/nothing",
            )
        },
    }


def job_requests():
    frame = pd.DataFrame(LOANS).assign(id=["a", "b"], note=["x", "y"])
    table = frame.to_csv(index=False)
    with_bad_row = table + table.splitlines()[1].replace("0.5", "abc", 1) + "\n"
    parquet = io.BytesIO()
    frame.to_parquet(parquet)
    options = "contributions=true&reasons=true&keep=id&keep=note&rejects=true"
    return {
        "upload a job": post(f"/jobs?model=scorecard&{options}", content=with_bad_row),
        "finished job": get("/jobs/<job>", wait=True),
        "list of jobs": get("/jobs"),
        **{
            f"job's {name}": get(f"/jobs/<job>/{name}") for name in ("result", "rejects", "receipt")
        },
        "HEAD of a result": get("/jobs/<job>/result", method="HEAD"),
        "another key's list of jobs": get("/jobs", caller="other"),
        "another key's job": get("/jobs/<job>", caller="other"),
        "delete a job": get("/jobs/<job>", method="DELETE"),
        "deleted job": get("/jobs/<job>"),
        "upload Parquet": post(
            "/jobs?model=multiclass&input=parquet&output=jsonl", base64=encoded(parquet.getvalue())
        ),
        "finished Parquet job": get("/jobs/<job>", wait=True),
        "result as JSON Lines": get("/jobs/<job>/result"),
        "rejects that were not asked for": get("/jobs/<job>/rejects"),
        "upload JSON Lines": post(
            "/jobs?model=poisson&input=jsonl&output=parquet", content=json.dumps(CLAIM) + "\n"
        ),
        "finished JSON Lines job": get("/jobs/<job>", wait=True),
        "result as Parquet": get("/jobs/<job>/result"),
        "upload a bad row": post("/jobs?model=binary", content=with_bad_row),
        "failed job": get("/jobs/<job>", wait=True),
        "failed job's result": get("/jobs/<job>/result"),
        "malformed job id": get("/jobs/abc"),
        "job with no model": post("/jobs", content=table),
        "job with an unknown model": post("/jobs?model=nothing", content=table),
        "job with an unknown option": post("/jobs?model=binary&colour=red", content=table),
        "job with a bad format": post("/jobs?model=binary&output=pdf", content=table),
        "job with a bad switch": post("/jobs?model=binary&reasons=maybe", content=table),
        "job with an option twice": post("/jobs?model=binary&model=poisson", content=table),
        "job with no file": post("/jobs?model=binary"),
        "job too large": post("/jobs?model=binary", spaces=30_001),
        "job as a form": post(
            "/jobs?model=binary",
            content=table,
            headers={"Content-Type": "multipart/form-data; boundary=x"},
        ),
    }


def page_requests(poisson_id):
    form = {"id": poisson_id, "0": "30", "1": "city", "2": "0.5"}
    browser = {"Sec-Fetch-Mode": "navigate"}
    basic = "Basic " + encoded(f"anyone:{rest.key_of('app')}".encode())
    paths = (
        "/?model=gamma",
        "/?model=nothing",
        "/report?model=nothing",
        "/docs/swagger-ui.css",
        "/docs/swagger-ui-bundle.js",
        "/docs/nothing",
        "/models/nothing",
        "/nothing",
        "/openapi.json",
        "/redoc",
        "/models/",
        "/jobs/",
        "/livez/",
        "/v2/",
    )
    return {
        **{f"GET {path}": get(path) for path in paths},
        "POST /predict/": post("/predict/", json={}),
        "unknown route with no key": get("/nothing", caller=None),
        "wrong method with no key": get("/predict", caller=None),
        "HEAD /predict": get("/predict", method="HEAD"),
        "OPTIONS /predict": get("/predict", method="OPTIONS"),
        "wrong key": get("/models", caller="stranger"),
        "key as a password": get("/models", headers={"Authorization": basic}),
        "browser with no key": get("/", caller=None, headers=browser),
        "browser on an unknown route": get("/nothing", headers=browser),
        "form": post("/?model=poisson", data=form),
        "form with a bad value": post("/?model=poisson", data=form | {"0": "abc"}),
        "form of another model": post("/?model=binary", data=form),
    }


def route_requests(poisson_id):
    """Call every route with each kind of key, as HEAD, and with a method that it lacks."""
    model_paths = ("/v2/models/poisson", f"/v2/models/poisson/versions/{poisson_id}")
    routes = {
        "GET": [
            *("/", "/report?model=poisson", f"/decision?id={ABSENT}", f"/decisions/{ABSENT}"),
            *("/models", "/models/poisson", "/docs", "/docs/start.js", "/docs.json"),
            *("/schema.json", "/livez", "/healthz", "/readyz", "/metrics", "/jobs"),
            *(f"/jobs/{ABSENT}{end}" for end in ("", "/result", "/rejects", "/receipt")),
            *("/search?text=never", f"/what-if?id={ABSENT}", "/decisions?reference=never"),
            *("/v2", "/v2/health/live", "/v2/health/ready"),
            *(path + end for path in model_paths for end in ("", "/ready")),
        ],
        "POST": [
            *("/", "/predict", "/recourse", "/outcomes", "/jobs"),
            *(f"{path}/infer" for path in model_paths),
        ],
        "DELETE": [f"/jobs/{ABSENT}"],
    }
    requests = {}
    for method, paths in routes.items():
        for path in paths:
            name = path.replace(ABSENT, "ID").replace(poisson_id, "ID")
            for caller in ("app", "auditor", None):
                request = get(path, method=method, caller=caller)
                requests[f"{method} {name} as {caller or 'nobody'}"] = request
            requests[f"HEAD {name}"] = get(path, method="HEAD")
            requests[f"PUT {name}"] = get(path, method="PUT")
    return requests


def repeat_requests():
    body = {"model": "binary", "records": [LOAN], "references": ["once"]}
    keyed = post("/predict", json=body, headers={"Idempotency-Key": "first"})
    return {
        "predict with an idempotency key": keyed,
        "the same key again": keyed,
        "the same key with another body": keyed | {"json": body | {"records": [ODD_LOAN]}},
    }


def outcome_requests():
    """These follow `repeat_requests`, whose one decision they find and give outcomes."""

    def send(*outcomes):
        return post("/outcomes", json={"outcomes": outcomes}, caller="collections")

    def search(query):
        return get(f"/decisions?{query}", caller="auditor")

    return {
        "new outcome": send({"reference": "once", "outcome": "yes"}),
        "same outcome again": send({"reference": "once", "outcome": "YES"}),
        "corrected outcome": send({"reference": "once", "outcome": "no"}),
        "outcome that is no label": send({"reference": "once", "outcome": "perhaps"}),
        "outcome of an unknown decision": send({"decision_id": ABSENT, "outcome": "no"}),
        "search by reference": search("reference=once"),
        "withdrawn outcome": send({"reference": "once", "withdraw": True}),
        "search with every filter": search(
            "reference=once&model=binary&since=2026-01-01&until=2999-01-01&limit=5"
        ),
        "search that finds nothing": search("reference=never"),
        "search with a bad date": search("since=soon"),
    }


def recourse_requests():
    def ask(model, *records):
        return post("/recourse", json={"model": model, "records": records})

    return {
        "recourse": ask("scorecard", *LOANS, LOANS[0] | {"income": 2, "rating": "D"}),
        "recourse of a model with no actions": ask("binary", LOAN),
        "recourse of an invalid record": ask("scorecard", LOANS[0] | {"income": "abc"}),
    }


def all_requests(log, poisson_id):
    return {
        **route_requests(poisson_id),
        **prediction_requests(),
        **repeat_requests(),
        **outcome_requests(),
        **recourse_requests(),
        **decision_requests(log),
        **inference_requests(poisson_id),
        **page_requests(poisson_id),
        **job_requests(),
    }
