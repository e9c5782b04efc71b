"""Kill a sweep at random moments, and check that it ends with the results of an uninterrupted one.

python scripts/kill_sweep.py KILLS SETTINGS...
"""

import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LONGEST_WORK = 3


def start(results, settings):
    command = [sys.executable, "-m", "adv_anfis", "run", "-m", "device=cpu", f"results_dir={results}", *settings]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def finish(results, settings):
    """The names of all weights and outcomes, which hold the weights' digests, and the table of results."""
    with start(results, settings) as sweep:
        output = sweep.communicate()[0]
    if sweep.returncode or "damaged" in output:
        sys.exit(output)
    names = sorted(path.relative_to(results) for path in results.rglob("*") if path.suffix in (".safetensors", ".npz"))
    return names, (results / "report" / "results.csv").read_bytes()


# Started in the background, this script ignores SIGINT, and the sweeps would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
kills, settings, chance = int(sys.argv[1]), sys.argv[2:], random.Random(0)
with tempfile.TemporaryDirectory() as folder:
    for number in range(1, kills + 1):
        with start(Path(folder, "killed"), settings) as sweep:
            # Start-up takes seconds and stores nothing, so the clock starts when the work does.
            if not any(line.startswith("  on CPU") for line in sweep.stdout):
                sys.exit(f"The sweep finished after {number - 1} kills; make it longer.")
            time.sleep(chance.uniform(0, LONGEST_WORK))
            sweep.send_signal(kind := signal.SIGKILL if number % 4 else signal.SIGINT)
            lines = sweep.communicate()[0].splitlines()
        print(f"{number:2} {kind.name} after: {lines[-1].strip() if lines else 'starting'}", flush=True)
    if finish(Path(folder, "killed"), settings) != finish(Path(folder, "whole"), settings):
        sys.exit("The results differ.")
    print("The weights and results.csv are identical.")
