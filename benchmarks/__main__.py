"""Run workloads beside their peers, and rewrite the table and the chart in the docs."""

import argparse
import json
import os
import subprocess
import sys

from benchmarks import publish
from benchmarks.workload import all_workloads


def time_in_child(workload, contender):
    # These settings hold OpenBLAS to older instructions, which would slow the peers.
    slow = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    child = subprocess.run(
        [sys.executable, "-m", "benchmarks.worker", workload, contender],
        env={name: value for name, value in os.environ.items() if name not in slow},
        capture_output=True,
        text=True,
    )
    if child.returncode != 0:
        return {"skipped": f"it failed:\n{child.stderr[-2000:]}"}
    return json.loads(child.stdout.splitlines()[-1])


def run(workload, contenders):
    print(f"{workload.name}: {workload.title}", flush=True)
    results = {}
    for name in contenders:
        result = time_in_child(workload.name, name)
        if "skipped" in result:
            print(f"  {name:<16} skipped: {result['skipped']}", flush=True)
            if name == "briskit":
                break
            continue
        results[name] = result
        figures = f"{workload.metric} {result['quality']:.6g}, +{result['megabytes']} MB"
        print(f"  {name:<16} {result['seconds']:9.4g} s   {figures}", flush=True)
    return results


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help="run the workloads whose name holds one of these")
    parser.add_argument("--data", help="the folder of data sets (default: BRISKIT_DATA)")
    parser.add_argument("--contender", action="append", help="time only this; record nothing")
    parser.add_argument("--list", action="store_true", help="list the workloads and stop")
    options = parser.parse_args()
    if options.data:
        os.environ["BRISKIT_DATA"] = options.data

    workloads = all_workloads()
    chosen = [w for w in workloads.values() if any(x in w.name for x in options.words or [""])]
    if not chosen:
        parser.error("no workload has such a name; see --list")
    for workload in chosen:
        if options.list:
            print(f"{workload.name:<28} {workload.title}")
            continue
        names = [name for name in workload.contenders if name in (options.contender or [name])]
        results = run(workload, names)
        if "briskit" in results and len(results) > 1:
            peer, ratio = publish.fastest_peer(results)
            print(f"  => {ratio:.2f}x {peer}", flush=True)
            if not options.contender:
                publish.record(workload.name, results, workloads)
    if not (options.list or options.contender):
        publish.write_docs(workloads)


if __name__ == "__main__":
    main()
