"""A worker's shadow, on both stores."""

import uuid

from clearsum_service.audit.reader import LogReader
from clearsum_service.audit.shadows import shadows_of
from clearsum_service.audit.stores.store import open_store
from support import app_in_process, as_records, wait_until


def test_a_served_shadow_is_logged_and_purged(location, audit, model_folder, frame, tmp_path):
    (models := tmp_path / "models").mkdir()
    for name in ("champion", "challenger"):
        (models / f"{name}.onnx").write_bytes((model_folder / "binary.onnx").read_bytes())

    def logged():
        with LogReader(open_store(location)) as reader:
            found = shadows_of(reader, [uuid.UUID(each["decision_id"]).bytes for each in results])
        return sorted(each.result.score for own in found.values() for each in own)

    with app_in_process(models, shadow="challenger", audit=location) as client:
        body = {"records": as_records(frame[:3]), "references": ["kept", "kept", "erased"]}
        results = client.post("/predict", json=body).json()["results"]
        scores = [each["score"] for each in results]
        assert wait_until(lambda: logged() == sorted(scores), 30)
        assert audit("purge", "--reference=erased")[0] == 0
        assert logged() == sorted(scores[:2])
