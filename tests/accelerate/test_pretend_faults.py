"""The pretend GPU catches planted faults, and counts what a real one would wait for."""

import copy
import gc

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from pretend_gpu import pretend_gpu
from pretend_gpu.machine import FATAL, OLD_CARD, OLD_DRIVER, OUT_OF_MEMORY
from torch import nn


@pytest.fixture
def gpu():
    with pretend_gpu(count=2) as machine:
        yield machine


def numbers():
    return torch.arange(4.0, device="cuda")


def captured(function, pool=None):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, pool):
        output = function()
    return graph, output


class MakesItsGradientOnTheHost(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient * torch.ones(4)


REFUSED = {
    "mixed devices": (lambda x: x + torch.ones(4), "same device"),
    "two GPUs": (lambda x: x + x.to("cuda:1"), "same device"),
    "a model left on the host": (lambda x: nn.Linear(4, 2)(x), "same device"),
    "the host's tensor, the GPU's index": (lambda x: torch.ones(4)[x.long()], "same device"),
    "a total kept on the host": (lambda x: torch.zeros(()).add_(x.sum()), "same device"),
    "the host's index for a gather": (lambda x: x.gather(0, torch.arange(2)), "same device"),
    "in a backward pass": (lambda x: MakesItsGradientOnTheHost.apply(x.requires_grad_()).sum().backward(), "same dev"),
    "numpy": (lambda x: x.numpy(), "to numpy"),
    "asarray of a view": (lambda x: np.asarray(x[1:]), "to numpy"),
    "the host's generator": (lambda x: x.normal_(generator=torch.Generator()), "generator"),
    "the GPU's generator": (lambda x: torch.rand(2, generator=torch.Generator("cuda")), "generator"),
    "a GPU that is not there": (lambda x: x.to("cuda:2"), "ordinal"),
    "a capture on the default stream": (lambda x: torch.cuda.CUDAGraph().capture_begin(), "non-default"),
    "a replay without a capture": (lambda x: torch.cuda.CUDAGraph().replay(), "successful capture"),
}
WAITS = {
    "item": lambda x: x[0].item(),
    "if": lambda x: bool(x.any()),
    "tolist": lambda x: x.tolist(),
    "nonzero": lambda x: x.nonzero(),
    "unique": lambda x: x.unique(),
    "equal": lambda x: x.equal(x),
    "boolean index": lambda x: x[x > 1],
    "assignment through a mask": lambda x: x.__setitem__(x > -1, x + 1),
    "a number assigned by two indices": lambda x: x.diag().__setitem__((x.long(), x.long()), 1.0),
    "a list as index": lambda x: x[[0, 2]],
    "a tensor as a slice's end": lambda x: x[: x.long()[2]],
    "repeats in a tensor": lambda x: x.repeat_interleave(x.long()),
    "cpu": lambda x: x.cpu(),
    "to the GPU": lambda x: torch.ones(4).to(x.device),
    "tensor": lambda x: torch.tensor([1.0], device=x.device),
    "new_tensor": lambda x: x.new_tensor([1.0]),
    "synchronize": lambda x: torch.cuda.synchronize(),
}
NO_WAITS = {
    "a number from the host": lambda x: x * torch.tensor(2.0),
    "where": lambda x: torch.where(x > 1, x, 0),
    "a number assigned through a mask": lambda x: x.__setitem__(x > 1, 0.0),
    "the GPU's index": lambda x: x[x.long()],
    "one_hot": lambda x: F.one_hot(x.long(), 4),
    "repeats in a number": lambda x: x.repeat_interleave(2),
    "non-blocking": lambda x: torch.ones(4).to(x.device, non_blocking=True),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_what_cuda_refuses_is_refused(gpu, fault):
    plant, message = REFUSED[fault]
    with pytest.raises((RuntimeError, TypeError), match=message):
        plant(numbers())


@pytest.mark.parametrize("wait", WAITS)
def test_a_wait_is_counted_and_spoils_a_capture(gpu, wait):
    x = numbers()
    WAITS[wait](x)
    assert len(gpu.waits) == 1
    with pytest.raises(RuntimeError, match="during capture"):
        captured(lambda: WAITS[wait](x))


@pytest.mark.parametrize("call", NO_WAITS)
def test_other_calls_do_not_wait(gpu, call):
    NO_WAITS[call](numbers())
    assert gpu.waits == []


def test_the_device_follows_views_copies_and_gradients(gpu):
    model = copy.deepcopy(nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3)).cuda(1))
    pixels = torch.rand(2, 4, requires_grad=True)
    model(pixels.to("cuda:1"))[:, 1].sum().backward()
    tensors = [*model.state_dict().values(), model[0].weight.grad, model[0].weight.T]
    assert {str(tensor.device) for tensor in tensors} == {"cuda:1"}
    assert pixels.grad.is_cpu
    assert torch.zeros_like(model[0].bias, device="cpu").is_cpu
    assert gpu.touched == {1}


def test_a_capture_computes_nothing_and_a_replay_is_one_operation(gpu):
    x = numbers()
    graph, output = captured(lambda: x.add_(1).view(2, 2).sum(1) * 2)
    assert x.tolist() == [0, 1, 2, 3]
    assert output.isnan().all()
    before = gpu.operations
    graph.replay()
    assert gpu.operations == before + 1
    assert output.tolist() == [6, 14]


def test_a_stale_input_gives_a_stale_result(gpu):
    first = x = numbers()
    graph, output = captured(lambda: x * 2)
    x = x + 1
    graph.replay()
    assert output.equal(first * 2)


def test_an_input_that_was_freed_is_noticed(gpu):
    x = numbers()
    graph, _ = captured(lambda: x * 2)
    x = x + 1
    with pytest.raises(AssertionError, match="freed"):
        graph.replay()


@pytest.mark.parametrize(
    "function",
    [lambda x, rate: x * 2 if rate > 1 else x * 1, lambda x, rate: x * float(rate), lambda x, rate: x * rate],
    ids=["branch", "number", "the host's tensor"],
)
def test_what_python_decided_stays_as_it_was_captured(gpu, function):
    x, rate = numbers(), torch.tensor(1.0)
    graph, output = captured(lambda: function(x, rate))
    rate.fill_(2)
    graph.replay()
    assert output.equal(x)
    assert not output.equal(function(x, rate))


def test_an_output_that_is_not_copied_is_overwritten(gpu):
    x, outputs = numbers(), []
    graph, output = captured(lambda: x.add_(1).sum())
    for _ in range(2):
        graph.replay()
        outputs.append(output)
    assert [each.item() for each in outputs] == [14, 14]


def test_graphs_of_one_pool_overwrite_each_other(gpu):
    x, pool = numbers(), torch.cuda.graph_pool_handle()
    (first, _), (second, output) = (captured(lambda: x * 2 + 1, pool) for _ in range(2))
    second.replay()
    assert output.isfinite().all()
    first.replay()
    assert output.isnan().all()


def test_a_pool_ends_with_its_last_graph(gpu):
    x, pool = numbers(), torch.cuda.graph_pool_handle()
    captured(lambda: x * 2, pool)[0].reset()
    with pytest.raises(RuntimeError, match="last graph"):
        captured(lambda: x * 2, pool)


def test_a_graph_that_is_collected_spoils_the_capture_of_another(gpu):
    x = numbers()
    cycle = [captured(lambda: x * 2)]
    cycle.append(cycle)
    with pytest.raises(RuntimeError, match="during capture"):
        captured(lambda: (cycle.clear(), gc.collect(0)))


def test_a_stream_must_wait_for_the_one_that_wrote_its_input(gpu):
    x, main, side = numbers(), torch.cuda.current_stream(), torch.cuda.Stream()
    with torch.cuda.stream(side):
        with pytest.raises(AssertionError, match="race"):
            x * 2
        side.wait_stream(main)
        doubled = x * 2
    with pytest.raises(AssertionError, match="race"):
        doubled.sum()
    main.wait_stream(side)
    assert doubled.sum() == 12


def test_replays_draw_what_eager_calls_would_from_the_gpus_own_generator(gpu):
    torch.cuda.manual_seed(1)
    hosts, eager = torch.get_rng_state(), [torch.rand(3, device="cuda").tolist() for _ in range(2)]
    torch.cuda.manual_seed(1)
    graph, output = captured(lambda: torch.rand(3, device="cuda"))
    for expected in eager:
        graph.replay()
        assert output.tolist() == expected
    assert eager[0] != eager[1]
    assert torch.get_rng_state().equal(hosts)


def test_memory_runs_out_by_size_or_at_a_chosen_call(gpu):
    gpu.free_memory = 100
    assert torch.cuda.mem_get_info()[0] == 100
    with pytest.raises(torch.OutOfMemoryError):
        torch.zeros(26, device="cuda")
    gpu.fail_at(2, OUT_OF_MEMORY)
    x = numbers()
    with pytest.raises(torch.OutOfMemoryError):
        x + 1
    assert x.sum() == 6


def test_mps_refuses_float64():
    with pretend_gpu(kind="mps"), pytest.raises(TypeError, match="float64"):
        torch.ones(1, device="mps").double()


def test_a_fatal_error_fails_every_later_call(gpu):
    gpu.fail_at(1, FATAL)
    for _ in range(2):
        with pytest.raises(torch.AcceleratorError, match="illegal memory access"):
            numbers()


@pytest.mark.parametrize(("defect", "is_available"), [(OLD_DRIVER, False), (OLD_CARD, True)], ids=["driver", "card"])
def test_an_unusable_gpu_is_listed(defect, is_available):
    with pretend_gpu(defect=defect):
        assert (torch.cuda.device_count(), torch.cuda.is_available()) == (1, is_available)
        with pytest.raises(RuntimeError) as raised:
            numbers()
    assert str(raised.value) == defect
