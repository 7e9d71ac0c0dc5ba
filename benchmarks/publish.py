"""Keep the latest result of each workload, and turn the results into the table and the chart."""

import json
from pathlib import Path

RESULTS = Path(__file__).with_name("results.json")
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
CHART = PAGE.parent / "images" / "speed.png"
MARKER = "<!-- `make bench` writes everything below this line. -->\n"


def fastest_peer(results):
    """Its name, and how many times faster briskit is."""
    peer = min((name for name in results if name != "briskit"), key=lambda n: results[n]["seconds"])
    return peer, results[peer]["seconds"] / results["briskit"]["seconds"]


def recorded(workloads):
    stored = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    return {name: stored[name] for name in workloads if name in stored}


def record(name, results, workloads):
    RESULTS.write_text(json.dumps(recorded(workloads) | {name: results}, indent=1) + "\n")


def table_row(workload, results):
    peer, ratio = fastest_peer(results)
    ours, theirs, reference = results["briskit"], results[peer], results.get("scikit-learn")
    cells = [
        workload.title,
        f"{ours['seconds']:.3g}",
        f"{reference['seconds']:.3g}" if reference else "",
        f"{theirs['seconds']:.3g} {peer}",
        f"{ratio:.1f}x" if ratio >= 2 else f"**{ratio:.2f}x**",
        f"{workload.metric} {ours['quality']:.4g} / {theirs['quality']:.4g}",
        f"{ours['megabytes']} / {(reference or theirs)['megabytes']}",
    ]
    return f"| {' | '.join(cells)} |"


def draw_chart(ratios):
    from matplotlib.figure import Figure

    titles = sorted(ratios, key=ratios.get, reverse=True)
    half = (len(titles) + 1) // 2
    figure = Figure(figsize=(14, 1 + 0.19 * half), layout="constrained")
    for axes, part in zip(figure.subplots(1, 2), (titles[:half], titles[half:]), strict=True):
        values = [ratios[title] for title in part]
        colours = ["#0072B2" if value >= 2 else "#E69F00" for value in values]
        bars = axes.barh(part, [value - 1 for value in values], left=1, color=colours)
        axes.bar_label(bars, [f"{value:.1f}x" for value in values], padding=3, fontsize=8)
        axes.axvline(2, color="grey", linewidth=0.8, linestyle=":")
        axes.set(xscale="log", xlim=(min(0.8, *values, 1), 2 * max(ratios.values())))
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
    lines = [
        "| Workload | briskit, s | scikit-learn, s | Fastest peer, s | Ratio "
        "| Quality, ours / fastest peer's | Added MB, ours / scikit-learn's |",
        "|---|--:|--:|---|--:|---|--:|",
        *(table_row(workloads[name], result) for name, result in results.items()),
    ]
    introduction = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    PAGE.write_text(introduction + MARKER + "\n" + "\n".join(lines) + "\n", encoding="utf-8")
    draw_chart({workloads[name].title: fastest_peer(r)[1] for name, r in results.items()})
