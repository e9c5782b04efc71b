"""What can go wrong around a GPU, and what the project does then."""

import gc
from functools import partial

import pytest
import torch
from pretend_gpu import jobs, pretend_gpu
from pretend_gpu.machine import CUBLAS_OUT_OF_MEMORY, OLD_CARD, OLD_DRIVER, OUT_OF_MEMORY

from adv_anfis.accelerate.devices import choose_device, running_on
from adv_anfis.accelerate.replay import EAGER_CALLS, Replayed
from adv_anfis.support.errors import UserError

unusable = pytest.mark.parametrize("defect", [OLD_DRIVER, OLD_CARD], ids=["driver", "card"])
# A cell that spends no time on the checks of an attack
NO_ATTACK = "eps=[0]", "head=fc"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return jobs.trained_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def undisturbed(model):
    with pretend_gpu():
        return jobs.evaluate(model, "cuda", keep_examples=True)


def assert_same(result, expected):
    assert jobs.survivors(result) == jobs.survivors(expected)
    torch.testing.assert_close(result.examples, expected.examples)


def replay(function):
    """The result of calling it until it has a graph."""
    replayed, numbers = Replayed(function, enabled=True), torch.arange(3.0, device="cuda")
    return [replayed(numbers)[0].tolist() for _ in range(EAGER_CALLS + 1)][-1]


def watch_convolutions(gpu, note):
    """`note` gets the input of each, and may return an error's message."""
    gpu.fault = lambda name, tensors: note(tensors[0]) if name == "convolution" else None


def fail_the_first_capture(gpu):
    """As a library would that waits inside a convolution."""
    watch_convolutions(gpu, lambda _: None if gpu.failed_captures else gpu.forbid_in_capture("a library's wait"))


@unusable
def test_the_cpu_never_touches_an_unusable_gpu(command, defect):
    with pretend_gpu(defect=defect) as gpu:
        command.run(*NO_ATTACK, "device=cpu")
    assert gpu.touched == set()


@unusable
def test_auto_passes_over_an_unusable_gpu_and_cuda_names_the_cause(command, defect):
    with pretend_gpu(defect=defect):
        assert defect.rstrip(".") in command.run(*NO_ATTACK, "device=cuda", succeeds=False)
        assert f"Running on the CPU, as PyTorch cannot use the GPU: {defect}" in command.run(*NO_ATTACK, "device=auto")
    assert command.folders[0].read_record().environment.device.startswith("CPU")


def test_a_worker_touches_only_its_own_gpu(command):
    with pretend_gpu(count=8) as gpu:
        command.run("device=cuda:5", "head=fc")
    assert gpu.touched == {5}


def test_evaluate_seeds_the_gpu_and_gives_its_random_state_back(model, undisturbed):
    with pretend_gpu():
        torch.cuda.manual_seed(123)
        before = torch.cuda.get_rng_state()
        assert_same(jobs.evaluate(model, "cuda", keep_examples=True), undisturbed)
        assert torch.cuda.get_rng_state().equal(before)


def test_graphs_outlive_their_owners_until_they_are_released():
    def collecting(numbers):
        gc.collect(0)
        return (numbers + 1,)

    with pretend_gpu() as gpu:
        with running_on(jobs.GPU):
            replay(lambda numbers: (numbers * 2,))
            assert replay(collecting) == [1, 2, 3]
            assert (len(gpu.graphs), gpu.failed_captures) == (2, [])
        assert not gpu.graphs


def test_warm_ups_and_captures_share_one_side_stream():
    streams = set()

    def noting(numbers):
        streams.add(torch.cuda.current_stream())
        return (numbers + 1,)

    with pretend_gpu() as gpu:
        assert replay(noting) == replay(noting) == [1, 2, 3]
    assert gpu.replays == 2
    assert len(streams) == 1
    assert gpu.default_stream not in streams


def test_a_result_outlasts_later_replays():
    with pretend_gpu() as gpu:
        doubled = Replayed(lambda number: (number * 2,), enabled=True)
        results = [doubled(number)[0] for number in torch.arange(6.0, device="cuda")]
        assert [result.item() for result in results] == [0, 2, 4, 6, 8, 10]
    assert gpu.replays == 6 - EAGER_CALLS


def test_an_attack_whose_capture_fails_runs_eagerly(model, undisturbed):
    with pretend_gpu() as gpu:
        fail_the_first_capture(gpu)
        assert_same(jobs.evaluate(model, "cuda", keep_examples=True), undisturbed)
    assert len(gpu.failed_captures) == 1


@pytest.mark.parametrize("recipe", [(), jobs.ADVERSARIAL], ids=["standard", "adversarial"])
def test_a_training_step_whose_capture_fails_runs_eagerly(tmp_path, recipe):
    with pretend_gpu() as gpu:
        expected = jobs.train(jobs.GPU, tmp_path, *recipe)
        fail_the_first_capture(gpu)
        torch.testing.assert_close(jobs.train(jobs.GPU, tmp_path, *recipe), expected, rtol=0, atol=0)
    assert len(gpu.failed_captures) == 1


def test_free_memory_changes_only_the_chunks_of_square(model):
    def search(free_memory):
        chunks = set()
        with pretend_gpu(free_memory=free_memory, has_bfloat16=True) as gpu:
            watch_convolutions(gpu, lambda images: chunks.add((images.dtype, len(images))))
            result = jobs.evaluate(model, "cuda", jobs.SQUARE, jobs.SQUARE_EPS, keep_examples=True)
        return result, max(size for dtype, size in chunks if dtype == torch.float16)

    (roomy, large_chunk), (short, small_chunk) = search(2**34), search(2**18)
    assert small_chunk < large_chunk
    assert len(roomy.examples["square"]["rows"])
    assert_same(short, roomy)


@pytest.mark.parametrize(("message", "most"), [(OUT_OF_MEMORY, 4), (CUBLAS_OUT_OF_MEMORY, 8)], ids=["torch", "cublas"])
def test_chunks_halve_when_memory_runs_out(model, undisturbed, message, most):
    with pretend_gpu() as gpu:
        watch_convolutions(gpu, lambda images: message if len(images) > most else None)
        assert_same(jobs.evaluate(model, "cuda", keep_examples=True), undisturbed)


def test_chunks_halve_when_memory_runs_out_as_the_race_is_planned(model):
    with pretend_gpu() as gpu:
        gpu.fault = lambda name, tensors: OUT_OF_MEMORY if "backward" in name and len(tensors[0]) > 8 else None
        assert not jobs.evaluate(model, "cuda", "strong", eps=0.3).outcomes["strong"].survived.any()


def test_memory_for_not_even_one_image_is_a_clear_error(model):
    sizes = []

    def run_out_after_a_replay(images):
        sizes.append(len(images))
        return OUT_OF_MEMORY if gpu.replays else None

    with pretend_gpu() as gpu:
        watch_convolutions(gpu, run_out_after_a_replay)
        with pytest.raises(UserError, match="Out of memory on cuda:0"):
            jobs.evaluate(model, "cuda")
    assert sizes[-5:] == [16, 8, 4, 2, 1]


def test_a_gpu_that_is_full_from_the_start_is_a_clear_error(model):
    with pretend_gpu() as gpu:
        watch_convolutions(gpu, lambda _: OUT_OF_MEMORY)
        with pytest.raises(UserError, match="Out of memory on cuda:0"):
            jobs.evaluate(model, "cuda")


def test_the_callers_precision_is_set_aside_and_restored(model, undisturbed, request):
    request.addfinalizer(partial(torch.backends._set_fp32_precision_state, torch.backends._get_fp32_precision_state()))
    switches, seen = (torch.backends.cuda.matmul, torch.backends.cudnn.conv), set()
    for switch in switches:
        switch.fp32_precision = "tf32"
    with pretend_gpu() as gpu:
        watch_convolutions(gpu, lambda _: seen.update(switch.fp32_precision for switch in switches))
        assert_same(jobs.evaluate(model, "cuda", keep_examples=True), undisturbed)
    assert seen == {"ieee"}
    assert {switch.fp32_precision for switch in switches} == {"tf32"}


def test_mps_runs_in_plain_float32(command):
    dtypes = set()
    with pretend_gpu(kind="mps") as gpu:
        watch_convolutions(gpu, lambda images: dtypes.add(images.dtype))
        command.run("device=mps", "head=anfis")
    assert dtypes == {torch.float32}
    assert command.folders[0].read_record().environment.device == "mps"


def test_a_gpu_that_is_not_there_is_named():
    with pretend_gpu(count=2), pytest.raises(UserError, match="device=cuda:2, but PyTorch sees 2 GPUs"):
        choose_device("cuda:2")
