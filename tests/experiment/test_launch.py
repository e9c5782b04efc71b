"""What a sweep does when a GPU, a process or a SLURM job fails."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from pretend_gpu import pretend_gpu
from pretend_gpu.machine import OLD_CARD, OLD_DRIVER
from submitit.core import utils
from submitit.slurm.slurm import SlurmExecutor

from adv_anfis import UserError
from adv_anfis.accelerate.devices import choose_device
from adv_anfis.config.hydra_internals import hydra_launcher
from adv_anfis.experiment import launch, recovery, slurm_queue

# A head that notes its process. After a fatal error it fails in that process, as CUDA would.
FLAKY = """
import os
import torch

lost = False

def head(features, classes, fault, notes):
    global lost
    with open(notes, "a") as file:
        print(fault, os.getpid(), file=file)
    print("noise on stdout")
    if lost or fault.startswith("fatal"):
        lost = True
        raise torch.AcceleratorError("CUDA error: an illegal memory access was encountered")
    if fault == "exit":
        os._exit(3)
    if fault == "full":
        raise torch.OutOfMemoryError("CUDA out of memory")
    if fault == "driver_full":
        raise torch.AcceleratorError("CUDA error: out of memory")
    return torch.nn.Linear(features, classes)
"""


@pytest.fixture
def flaky(command, tmp_path, monkeypatch):
    """Sweeps over faults, and gives the process in which each one came up."""
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "flaky.py").write_text(FLAKY)
    (tmp_path / "head").mkdir()
    (tmp_path / "head" / "flaky.yaml").write_text(f"_target_: flaky.head\nfault: none\nnotes: {tmp_path / 'notes'}")

    def sweep(*words):
        command.run("-m", "--config-dir", str(tmp_path), "head=flaky", *words, succeeds=False)
        return {fault: int(pid) for fault, pid in map(str.split, (tmp_path / "notes").read_text().splitlines())}

    yield sweep
    sys.modules.pop("flaky", None)


def test_after_a_fatal_cuda_error_the_sweep_goes_on_in_one_fresh_process(command, flaky):
    pids = flaky("head.fault=full,driver_full,fatal,first,second,exit")
    assert pids["full"] == pids["driver_full"] == pids["fatal"] == os.getpid()
    assert pids["first"] == pids["second"] == pids["exit"] != os.getpid()
    assert "4 of 6 cells failed" in command.output
    assert re.search("fatal.*illegal memory access", command.output)
    assert re.search("exit.*exit status 3", command.output)
    assert command.rows["run"].nunique() == 2
    assert all("epoch" in next(folder.path.glob("cells/*.log")).read_text() for folder in command.folders)


def test_a_joblib_worker_runs_no_job_itself_after_a_fatal_cuda_error(command, flaky):
    # Whichever worker takes the last job has had a fatal one.
    pids = flaky("launcher=joblib", "hydra.launcher.n_jobs=2", "head.fault=fatal,fatal_too,later")
    assert pids["later"] not in (os.getpid(), pids["fatal"], pids["fatal_too"])
    assert "2 of 3 cells failed" in command.output
    assert command.rows["run"].nunique() == 1


def test_a_fatal_error_is_noticed_behind_another_and_on_the_device_itself():
    wrapped = UserError("The model fails.")
    assert not recovery._is_fatal(wrapped)
    wrapped.__context__ = torch.AcceleratorError("CUDA error: device-side assert triggered")
    assert recovery._is_fatal(wrapped)
    with pretend_gpu(count=2) as gpu:
        torch.ones(1, device="cuda:1")
        assert not recovery._is_broken("cuda:1")
        assert gpu.touched == {1}
        gpu.is_dead = True
        assert [recovery._is_broken(device) for device in ("cpu", "auto", "cuda:1")] == [False, True, True]


@pytest.mark.parametrize(
    ("asked", "defect", "workers", "given"),
    [
        ("auto", None, 2, "cuda:0"),
        ("auto", OLD_CARD, 2, "cpu"),
        ("auto", OLD_DRIVER, -1, "cpu"),
        ("cpu", None, -1, "cpu"),
    ],
    ids=["usable", "old card", "old driver", "cpu"],
)
def test_a_worker_is_given_only_a_gpu_that_works(command, monkeypatch, asked, defect, workers, given):
    def in_this_process(loader, config, task):
        assert (config.hydra.launcher.n_jobs, gpu.touched) == (workers, set())
        config.hydra.launcher.n_jobs = 1
        return hydra_launcher(loader, config, task)

    def note(job):
        started.extend((cell.settings.seed, str(choose_device(cell.settings.device))) for cell in job.cells)
        return {}

    started = []
    monkeypatch.setattr(launch, "hydra_launcher", in_this_process)
    monkeypatch.setattr(launch, "_is_usable", launch._is_usable.__wrapped__)
    monkeypatch.setattr(launch.Job, "run", note)
    with pretend_gpu(count=2, defect=defect) as gpu:
        command.run("-m", "launcher=joblib", "seed=1,0", f"device={asked}")
    assert started == [(1, given), (0, given)]
    assert asked != "cpu" or not gpu.touched


class Cluster:
    """SLURM's commands. At each look at the queue, its first job meets its fate, which by default is to run."""

    def __init__(self, folder):
        self.folder, self.queue, self.fates = folder, [], {}
        self.submissions, self.cancelled, self.script = [], [], ""
        self.on_submit = self.on_look = lambda: None

    def sbatch(self, command, **_):
        assert not self.queue or self.on_look is None
        self.script = Path(command[1]).read_text()
        number, array = len(self.submissions) + 1, re.search(r"--array=0-(\d+)", self.script)
        ids = [f"{number}_{index}" for index in range(int(array[1]) + 1)] if array else [str(number)]
        self.on_submit()
        self.submissions.append(ids)
        self.queue += ids
        return lambda: f"Submitted batch job {number}"

    def ask(self, program, *words):
        if program == "scancel":
            self.cancelled += words
        elif (status := self.on_look and self.on_look()) is not None:
            return subprocess.CompletedProcess(program, status, "", "Socket timed out")
        listed = "\n".join(self.queue)
        if program == "squeue" and self.queue and self.fates.get(first := self.queue.pop(0)) != "dies":
            paths = utils.JobPaths(self.folder, first)
            result = utils.DelayedSubmission.load(paths.submitted_pickle).result()
            utils.cloudpickle_dump(("success", result), paths.result_pickle)
        return subprocess.CompletedProcess(program, 0, listed, "")


@pytest.fixture
def cluster(command, monkeypatch):
    cluster = Cluster(command.results / "sweeps" / ".submitit" / "%j")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("SUBMITIT_EXECUTOR", "slurm")
    monkeypatch.setenv("SLURM_JOB_ID", "0")
    monkeypatch.setattr(SlurmExecutor, "affinity", lambda *_: 2)
    monkeypatch.setattr(utils, "CommandFunction", cluster.sbatch)
    monkeypatch.setattr(slurm_queue, "_ask", cluster.ask)
    monkeypatch.setattr(slurm_queue, "FIRST_PAUSE_SECONDS", 0)
    return cluster


SLURM = "-m", "launcher=slurm", "head=fc"


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def test_only_dead_slurm_jobs_are_submitted_again_once_the_others_have_ended(command, cluster):
    cluster.fates = dict.fromkeys(["1_0", "1_2", "2_1"], "dies")
    silences = [None, 1]
    cluster.on_look = lambda: silences.pop() if silences else None
    output = command.run(*SLURM, "seed=0,1,2", "hydra.launcher.partition=gpu", succeeds=False)
    assert cluster.submissions == [["1_0", "1_1", "1_2"], ["2_0", "2_1"]]
    assert "Socket timed out" in output
    assert re.search("1 of 3 cells failed.\n.*seed 2.*SLURM job 2_1", output)
    assert set(command.rows["seed"]) == {0, 1}
    assert {"--partition=gpu", "--gpus-per-node=1", "--mem=12GB", "--requeue"} <= set(cluster.script.split())


@pytest.mark.parametrize("moment", ["on_submit", "on_look"])
def test_ctrl_c_cancels_the_array(command, cluster, moment, request):
    # Tests that a shell starts in the background inherit an ignored SIGINT.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    setattr(cluster, moment, ctrl_c)
    assert "Interrupted. SLURM job 1 is cancelled." in command.run(*SLURM, "seed=0,1", succeeds=False)
    assert cluster.cancelled == ["1"]


def test_a_repeated_command_waits_for_the_jobs_of_the_first(command, cluster):
    cluster.on_look = sys.exit
    with pytest.raises(SystemExit):
        command.run(*SLURM, "seed=0,1")
    cluster.on_look, cluster.fates = None, {"1_1": "dies"}
    assert "Waiting for 2 of an earlier command" in command.run(*SLURM, "seed=0,1,2")
    assert cluster.submissions == [["1_0", "1_1"], ["2"], ["3"]]
    assert set(command.rows["seed"]) == {0, 1, 2}


def test_a_refusal_by_slurm_is_one_message(command, cluster):
    def refuse():
        raise utils.FailedJobError("sbatch: error: invalid partition")

    cluster.on_submit = refuse
    assert command.run(*SLURM, "seed=0,1", succeeds=False).count("invalid partition") == 1
