"""The simulated GPU refuses what a real one does. With a GPU, some of that is checked there too."""

import pytest
import torch

from simulated_gpu import DeviceFault


@pytest.mark.parametrize(
    "mix",
    [
        lambda there, here: there + here,
        lambda there, here: there @ here,
        lambda there, here: torch.cat([there, here]),
        lambda there, here: there.index_select(0, here.long()),
        lambda there, here: here[there.long()],
        lambda there, here: there.numpy(),
    ],
)
def test_devices_cannot_be_mixed(gpu, mix):
    with pytest.raises((RuntimeError, TypeError), match=r"device|numpy"):
        mix(torch.ones(3, device=gpu), torch.ones(3))


@pytest.mark.parametrize(
    "wait",
    [
        lambda there: there.sum().item(),
        lambda there: there.cpu(),
        lambda there: there[there > 0],
        lambda there: there[[0, 1]],
        lambda there: there.new_tensor([1.0]),
        lambda there: there.copy_(torch.ones(3)),
    ],
)
def test_a_capture_cannot_involve_the_host(simulation, wait):
    there = torch.ones(3, device="cuda")
    wait(there)
    with pytest.raises(DeviceFault, match="capture"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        wait(there)


def test_a_replay_sees_new_tensor_values_but_not_new_python_ones(gpu):
    total, step, factor = torch.zeros(2, device=gpu), torch.ones(2, device=gpu), 2
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total += step * factor
    assert total.tolist() == [0, 0]
    step.fill_(5)
    factor = 100
    graph.replay()
    assert total.tolist() == [10, 10]
