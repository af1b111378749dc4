import tomllib

import pytest
import yaml
from packaging.requirements import Requirement

from support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_the_bento_declares_what_serving_needs_and_no_torch():
    packages = yaml.safe_load((ROOT / "bentofile.yaml").read_text())["python"]["packages"]
    assert packages == PROJECT["dependencies"] + PROJECT["optional-dependencies"]["serve"]
    assert "torch" not in {Requirement(each).name for each in packages}


@pytest.mark.parametrize("system", ["linux", "win32", "darwin"])
@pytest.mark.parametrize("machine", ["x86_64", "AMD64", "aarch64", "arm64"])
def test_every_platform_gets_exactly_one_onnx_runtime(system, machine):
    runtimes = [Requirement(each) for each in PROJECT["dependencies"] if "onnxruntime" in each]
    platform = {"sys_platform": system, "platform_machine": machine}
    assert sum(each.marker.evaluate(platform) for each in runtimes) == 1
