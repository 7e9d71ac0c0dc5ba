"""Each measurement gets a process of its own, and answers with a line of JSON."""

import json
import os
import subprocess
import sys
import time
import warnings


def environment(**settings):
    # These hold OpenBLAS to older instructions, which would slow the peers.
    slow = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    return {name: value for name, value in os.environ.items() if name not in slow} | settings


def in_child(module, *arguments, **settings):
    command = [sys.executable, "-m", module, *arguments]
    child = subprocess.run(command, env=environment(**settings), capture_output=True, text=True)
    if child.returncode != 0:
        return {"skipped": f"it failed:\n{child.stderr[-2000:]}"}
    return json.loads(child.stdout.splitlines()[-1])


def best_time(call, enough_seconds, warm_ups=1):
    """The least time of a call, which is repeated until the runs after the warm-up are enough."""
    times = []
    while len(times) <= warm_ups or (sum(times[warm_ups:]) < enough_seconds and len(times) < 20):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def answer(measure):
    """In the child: measure what the arguments name."""
    warnings.simplefilter("ignore")
    try:
        outcome = measure(*sys.argv[1:])
    except (FileNotFoundError, ModuleNotFoundError) as missing:
        outcome = {"skipped": str(missing)}
    print("\n" + json.dumps(outcome))
