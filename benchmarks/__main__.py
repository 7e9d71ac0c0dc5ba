"""Run workloads beside their peers, and rewrite the table and the chart in the docs."""

import argparse
import os
from importlib import import_module

from benchmarks import publish
from benchmarks.child import in_child
from benchmarks.worker import LONG_RUN_SECONDS
from benchmarks.workload import all_workloads

STUDIES = "study-sweep", "study-tables", "study-startup", "study-cluster"
CLOSE = 1.5  # a peer within this factor of the fastest may only have been unlucky


def run(workload, contenders):
    print(f"{workload.name}: {workload.title}", flush=True)
    results = {}
    for name in contenders:
        result = in_child("benchmarks.worker", workload.name, name)
        if "skipped" in result:
            print(f"  {name:<16} skipped: {result['skipped']}", flush=True)
            if name == "briskit":
                break
            continue
        results[name] = result
        figures = f"{workload.metric} {result['quality']:.6g}, +{result['megabytes']} MB"
        print(f"  {name:<16} {result['seconds']:9.4g} s   {figures}", flush=True)
    return results


def run_off(workload, results):
    """Time briskit and the leading peers twice more, in turn, since a machine's speed drifts."""
    least = results[publish.fastest_peer(results)[0]]["seconds"]
    names = [
        name for name in results if name == "briskit" or results[name]["seconds"] < CLOSE * least
    ]
    for name in names * 2 if least < LONG_RUN_SECONDS else ():
        again = in_child("benchmarks.worker", workload.name, name)["seconds"]
        results[name]["seconds"] = min(results[name]["seconds"], again)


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
    studies = [name for name in STUDIES if any(name == x for x in options.words or [name])]
    if not chosen and not studies:
        parser.error("no workload has such a name; see --list")
    for workload in chosen:
        if options.list:
            print(f"{workload.name:<28} {workload.title}")
            continue
        names = [name for name in workload.contenders if name in (options.contender or [name])]
        results = run(workload, names)
        if "briskit" in results and len(results) > 1:
            run_off(workload, results)
            peer, ratio = publish.fastest_peer(results)
            print(f"  => {ratio:.2f}x {peer}", flush=True)
            if not options.contender:
                publish.record(workload.name, results, workloads)
    if chosen and not (options.list or options.contender):
        publish.write_docs(workloads)
    for name in studies:
        print(name, flush=True)
        if not options.list:
            study = import_module(f"benchmarks.studies.{name.removeprefix('study-')}")
            print(publish.write_table(name, *study.run(options.contender)))


if __name__ == "__main__":
    main()
