"""Run a bento by its image's entry point, with its image's variables. `.ci/bento` calls this in a
network namespace: container.py BENTO_FOLDER RECORD
"""

import fcntl
import os
import socket
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

SET_INTERFACE_FLAGS, UP = 0x8914, 1
KEY = "container-0123456789abcdef"

image, record = Path(sys.argv[1]), sys.argv[2]
assert not any(each.isup for each in psutil.net_if_stats().values()), "this needs its own network"
fcntl.ioctl(socket.socket(), SET_INTERFACE_FLAGS, struct.pack("16sH14x", b"lo", UP))
(keys := image.parent / "keys.toml").write_text(f'[desk]\nkey = "{KEY}"\nrights = ["predict"]\n')
# A server that is bound to 127.0.0.1 does not answer here.
client = httpx.Client(base_url="http://127.0.0.2:3000", trust_env=False, timeout=120)


def start(**variables: str) -> psutil.Popen:
    variables |= {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "BENTO_PATH": str(image),
        "BENTOML_HOME": str(image.parent / "container-home"),
        "BENTOML_CONTAINERIZED": "true",
    }
    command = ["bash", image / "env" / "docker" / "entrypoint.sh"]
    return psutil.Popen(command, cwd=image, env=os.environ | variables)


def predict(key: str) -> httpx.Response:
    for _ in range(120):
        with suppress(httpx.TransportError):
            headers = {"Authorization": f"Bearer {key}"}
            return client.post("/predict", content=f'{{"records": [{record}]}}', headers=headers)
        time.sleep(1)
    raise TimeoutError("the bento cannot be reached")


server = start(CLEARSUM_KEYS=str(keys))
try:
    assert predict("wrong").status_code == 401
    assert predict(KEY).json()["model"]["name"] == "stored"
    (worker,) = server.children()
    worker.kill()
    assert predict(KEY).is_success and server.children() != [worker]
finally:
    server.terminate()
assert server.wait(30) == 0
print("As a container, the bento was reached, asked for a key and replaced a killed worker.")
