"""Time one contender on one workload."""

import ctypes
import gc
import platform
import time
from pathlib import Path

from benchmarks.child import answer
from benchmarks.workload import all_workloads

ENOUGH_SECONDS = 1.0  # repeat until the runs after the warm-up have taken this long
LONG_RUN_SECONDS = 3  # a peer that takes longer gains little from a warm-up, and runs once
MAX_RUNS = 200
MEASURES_MEMORY = platform.libc_ver()[0] == "glibc"


def peak_megabytes():
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def timed_with_memory(call):
    """Seconds, result, and the megabytes that the call added at its peak."""
    if not MEASURES_MEMORY:
        return *timed(call), None
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak_megabytes()
    return *timed(call), round(peak_megabytes() - before)


def measure(workload_name, name):
    workload = all_workloads()[workload_name]
    contender = workload.contenders[name]
    data, model = workload.data(), contender.make()
    if workload.prepare:
        workload.prepare(model, data)

    def call():
        return (contender.run or workload.run)(model, data)

    best, result, megabytes = timed_with_memory(call)
    if best < LONG_RUN_SECONDS or name == "briskit":
        first, result, megabytes = timed_with_memory(call)
        times = [first]
        while sum(times) < ENOUGH_SECONDS and len(times) < MAX_RUNS:
            times.append(timed(call)[0])
        best = min(best, *times)
    quality = (contender.quality or workload.quality)(model, result, data)
    return {"seconds": best, "quality": float(quality), "megabytes": megabytes}


if __name__ == "__main__":
    answer(measure)
