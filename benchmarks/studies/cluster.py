"""Fits on one and two Dask workers, beside the local fit and Dask-ML."""

import pickle
import pkgutil

import numpy as np

from benchmarks.child import answer, best_time, in_child

N_ROWS, N_COLUMNS, N_PARTITIONS = 2_000_000, 50, 8
START = np.random.default_rng(1).normal(size=(50, N_COLUMNS))
# The estimator's path in both packages, its parameters, Dask-ML's further ones, and the target.
CASES = {
    "StandardScaler": ("preprocessing.StandardScaler", {}, {}, None),
    "LinearRegression": ("linear_model.LinearRegression", {}, {"solver": "lbfgs"}, "amount"),
    "LogisticRegression": ("linear_model.LogisticRegression", {}, {"solver": "lbfgs"}, "label"),
    "PCA(10)": ("decomposition.PCA", {"n_components": 10}, {"svd_solver": "full"}, None),
    "KMeans(50), 20 rounds": (
        "cluster.KMeans",
        {"n_clusters": 50, "init": START, "max_iter": 20, "tol": 0},
        {},
        None,
    ),
}
SETTINGS = {"local": 0, "one worker": 1, "two workers": 2, "Dask-ML": 2}


def block(number):
    random = np.random.default_rng(number)
    mixing = np.eye(N_COLUMNS) + 0.1 * np.random.default_rng(99).normal(size=(N_COLUMNS,) * 2)
    X = random.normal(size=(N_ROWS // N_PARTITIONS, N_COLUMNS)) @ mixing
    return np.column_stack([X, X @ START[0] + 5 * random.normal(size=len(X))])


def traffic(call):
    """The rounds of a fit, and the most bytes that one sends and receives."""
    from briskit.distributed._partitions import Partitions

    sizes, real = [], Partitions.map_each

    def counted(self, function, arguments):
        answers = real(self, function, arguments)
        sizes.append(sum(len(pickle.dumps(part)) for part in [*arguments, *answers]))
        return answers

    Partitions.map_each = counted
    call()
    return {"rounds": len(sizes), "bytes": max(sizes)}


def measure_all(setting):
    import dask.array as da
    from dask import delayed
    from distributed import Client, LocalCluster, wait

    def parts(table):
        return table[:, :-1].copy(), {
            "amount": table[:, -1].copy(),
            "label": table[:, -1] > 0,
            None: None,
        }

    def model(package, case):
        path, parameters, theirs, _ = CASES[case]
        return pkgutil.resolve_name(f"{package}.{path}")(
            **parameters, **(theirs if package == "dask_ml" else {})
        )

    if setting == "local":
        X, y = parts(np.vstack([block(number) for number in range(N_PARTITIONS)]))
        return {
            c: {"seconds": best_time(lambda c=c: model("briskit", c).fit(X, y[CASES[c][3]]), 2)}
            for c in CASES
        }

    from briskit import distributed

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=SETTINGS[setting], threads_per_worker=1, **loopback) as cluster,
        Client(cluster),
    ):
        shape = N_ROWS // N_PARTITIONS, N_COLUMNS + 1
        blocks = [
            da.from_delayed(delayed(block)(number), shape, float) for number in range(N_PARTITIONS)
        ]
        table = da.vstack(blocks).persist()
        X = table.map_blocks(lambda b: b[:, :-1].copy(), chunks=(shape[0], N_COLUMNS)).persist()
        y = {"amount": table[:, -1].persist(), "label": (table[:, -1] > 0).persist(), None: None}
        wait([X, y["amount"], y["label"]])
        results = {}
        for case, (*_, target) in CASES.items():

            def call(case=case, target=target):
                if setting == "Dask-ML":
                    return model("dask_ml", case).fit(X, y[target])
                return distributed.fit(model("briskit", case), X, y[target])

            results[case] = {"seconds": best_time(call, 2)}
            results[case] |= traffic(call) if setting == "two workers" else {}
        return results


def run(contenders):
    results = {setting: in_child(__name__, setting) for setting in SETTINGS}
    if skipped := [result["skipped"] for result in results.values() if "skipped" in result]:
        raise SystemExit(skipped[0])
    rows = []
    for case in CASES:
        local, one, two, peer = (results[setting][case]["seconds"] for setting in SETTINGS)
        moved = results["two workers"][case]
        times = [f"{seconds:.2f}" for seconds in (local, one, two, peer)]
        rows.append(
            [case, *times, f"{peer / two:.1f}x", moved["rounds"], f"{moved['bytes'] / 1000:,.0f}"]
        )
    header = ["Fit", "Local, s", "One worker, s", "Two workers, s", "Dask-ML, two workers, s"]
    return [*header, "Ratio", "Rounds", "Most kB in a round"], rows


if __name__ == "__main__":
    answer(measure_all)
