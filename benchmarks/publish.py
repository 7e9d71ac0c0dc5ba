"""Keep the latest result of each workload, and turn the results into the table and the chart."""

import json
import re
import textwrap
from pathlib import Path

RESULTS = Path(__file__).with_name("results.json")
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
CHART = PAGE.parent / "images" / "speed.png"


def fastest_peer(results):
    """Its name, and how many times faster briskit is."""
    peer = min((name for name in results if name != "briskit"), key=lambda n: results[n]["seconds"])
    return peer, results[peer]["seconds"] / results["briskit"]["seconds"]


def recorded(workloads):
    stored = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    return {name: stored[name] for name in workloads if name in stored}


def write_json(path, results):
    """One line for each key, with floats to six digits."""
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.6g}"))
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in rounded.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record(name, results, workloads):
    write_json(RESULTS, recorded(workloads) | {name: results})


def write_table(name, header, rows):
    """Put a table between its two comments in the docs, and return it."""
    lines = (f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])
    table = "\n".join(lines)
    place = re.compile(f"(<!-- {name} -->).*?(<!-- end -->)", re.DOTALL)
    page = place.sub(lambda ends: f"{ends[1]}\n{table}\n{ends[2]}", PAGE.read_text("utf-8"))
    PAGE.write_text(page, "utf-8")
    return table


def table_row(workload, results):
    peer, ratio = fastest_peer(results)
    ours, theirs, reference = results["briskit"], results[peer], results.get("scikit-learn")
    return [
        workload.title,
        f"{ours['seconds']:.3g}",
        f"{reference['seconds']:.3g}" if reference else "",
        f"{theirs['seconds']:.3g} {peer}",
        f"{ratio:.1f}x" if ratio >= 2 else f"**{ratio:.2f}x**",
        f"{workload.metric} {ours['quality']:.4g} / {theirs['quality']:.4g}",
        f"{ours['megabytes']} / {(reference or theirs)['megabytes']}",
    ]


def draw_chart(ratios):
    from matplotlib.figure import Figure

    titles = sorted(ratios, key=ratios.get, reverse=True)
    half = (len(titles) + 1) // 2
    figure = Figure(figsize=(14, 1 + 0.19 * half), layout="constrained")
    for axes, part in zip(figure.subplots(1, 2), (titles[:half], titles[half:]), strict=True):
        values = [ratios[title] for title in part]
        colours = ["#0072B2" if value >= 2 else "#E69F00" for value in values]
        rows, labels = range(len(part)), [textwrap.shorten(t, 58, placeholder="…") for t in part]
        axes.barh(rows, [value - 1 for value in values], left=1, color=colours, tick_label=labels)
        for row, value in enumerate(values):
            axes.text(1.05 * max(value, 1), row, f"{value:.1f}x", va="center", fontsize=8)
        axes.axvline(2, color="grey", linewidth=0.8, linestyle=":")
        axes.set(xscale="log", xlim=(0.9 * min(*values, 1), 2 * max(ratios.values())))
        axes.set_ylim(half - 0.4, -0.6)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle("briskit's speed as a multiple of the fastest peer's (orange: under 2x)")
    CHART.parent.mkdir(exist_ok=True)
    figure.savefig(CHART, dpi=100)


def write_docs(workloads):
    results = recorded(workloads)
    if not results:
        return
    header = ["Workload", "briskit, s", "scikit-learn, s", "Fastest peer, s", "Ratio"]
    header += ["Quality, ours / fastest peer's", "Added MB, ours / scikit-learn's"]
    write_table("workloads", header, [table_row(workloads[n], r) for n, r in results.items()])
    draw_chart({workloads[name].title: fastest_peer(r)[1] for name, r in results.items()})
