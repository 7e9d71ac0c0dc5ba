import json
import os
import signal
import socket
import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import briskit
from briskit import distributed
from briskit._runtime.threads import thread_count
from briskit.auto import AutoModel
from briskit.cluster import KMeans
from briskit.decomposition import PCA
from briskit.discriminant_analysis import LinearDiscriminantAnalysis
from briskit.distributed import _client, _forests, _partitions
from briskit.ensemble import RandomForestClassifier
from briskit.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from briskit.model_selection import GridSearchCV, cross_val_score
from briskit.preprocessing import MinMaxScaler, StandardScaler
from briskit.svm import SVC
from tests.support import reloaded

RANDOM = np.random.default_rng(0)
CLASS = np.repeat([0, 1, 2], 400)  # sorted, so that partitions lack classes
Z = RANDOM.normal(size=(1200, 4)) + CLASS[:, None] * [1.5, -1, 0, 0.5]
X = Z * [1, 1e4, 1e-3, 1] + [0, 0, 0, 1.7e9]
AMOUNT = Z @ [1, 2, 3, 4] + RANDOM.normal(size=1200)
LABEL = np.array(["a", "b", "c"])[CLASS]
CHUNKS = (300, 0, 1, 599, 300)
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster) as client,
    ):
        yield client


def spread(array):
    return da.from_array(array, chunks=(CHUNKS, *[2] * (array.ndim - 1)))


def assert_same_fit(model, local):
    names = {name for name in local.__getstate__() if name.endswith("_")} - {"labels_", "n_iter_"}
    assert len(names) > 2
    for name in names:
        ours, theirs = getattr(model, name), getattr(local, name)
        if np.asarray(theirs).dtype.kind == "f":
            assert_allclose(ours, theirs, rtol=1e-6, atol=1e-8, err_msg=name)
        else:
            assert_array_equal(ours, theirs, err_msg=name)


@pytest.mark.parametrize(
    "estimator, y",
    [
        (StandardScaler(), None),
        (MinMaxScaler(), None),
        (LinearRegression(), AMOUNT),
        (Ridge(3.0), np.c_[AMOUNT, -AMOUNT]),
        (Lasso(0.01, tol=1e-10), AMOUNT),
        (LogisticRegression(tol=1e-10), LABEL),
        (LogisticRegression(l1_ratio=1, class_weight="balanced", tol=1e-10), CLASS == 0),
        (PCA(3), None),
        (LinearDiscriminantAnalysis(), LABEL),
        (KMeans(4, random_state=0), None),
        (KMeans(4, init="random", n_init=1, max_iter=5, random_state=0), None),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_answer_is_the_local_one(client, estimator, y):
    local = briskit.clone(estimator).fit(X, y)
    model = distributed.fit(estimator, spread(X), y)
    assert_same_fit(reloaded(model), local)


def test_data_frames_in_and_out(client):
    frame = pd.DataFrame(Z, columns=list("wxyz")).assign(label=LABEL)
    parts = dd.from_pandas(frame, npartitions=3)
    model = distributed.fit(LogisticRegression(), parts[list("wxyz")], parts["label"])
    assert list(model.feature_names_in_) == list("wxyz")
    later = parts.loc[500:, list("wxyz")]
    predicted = distributed.predict(model, later).compute()
    assert_array_equal(predicted, model.predict(frame[list("wxyz")][500:]))
    assert predicted.index[0] == 500


def test_sparse_arrays_in_and_probabilities_out(client):
    sparse = da.from_array(np.maximum(Z, 0), (500, 4)).map_blocks(sp.csr_matrix)
    model = distributed.fit(LogisticRegression(tol=1e-10), sparse, CLASS)
    local = LogisticRegression(tol=1e-10).fit(np.maximum(Z, 0), CLASS)
    probabilities = distributed.predict(model, spread(Z), "predict_proba")
    assert probabilities.shape == (1200, 3)
    assert_allclose(probabilities.compute(), local.predict_proba(Z), atol=1e-6)


@pytest.mark.parametrize("cells", [10**6, 1000])
def test_a_forest_learns_from_all_partitions(client, cells, monkeypatch):
    monkeypatch.setattr(_forests, "SAMPLE_CELLS", cells)
    forest = RandomForestClassifier(11, min_samples_leaf=5, random_state=0)
    forest = reloaded(distributed.fit(forest, spread(X), LABEL))
    assert len(forest.estimators_) == forest.n_estimators == 11
    assert forest.score(X, LABEL) > 0.75
    assert (forest.estimators_[-1].tree_.weighted_n_node_samples[0] == 1200) == (cells > X.size)


@pytest.mark.parametrize(
    "estimator, y, after",
    [(KMeans(4, random_state=0), None, [7, 17]), (LogisticRegression(tol=1e-10), LABEL, [6])],
    ids=["k-means", "logistic"],
)
def test_a_killed_worker_costs_time_and_not_the_result(client, estimator, y, after, monkeypatch):
    rounds, real = [], _partitions.results

    def kill_now_and_then(futures):
        rounds.append(len(rounds))
        if rounds[-1] in after:
            client.wait_for_workers(2)
            busiest = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
            os.kill(client.run(os.getpid, workers=[busiest])[busiest], signal.SIGTERM)
        return real(futures)

    monkeypatch.setattr(_partitions, "results", kill_now_and_then)
    model = distributed.fit(briskit.clone(estimator), spread(X), y)
    assert rounds[-1] > max(after)
    assert_same_fit(model, estimator.fit(X, y))
    client.wait_for_workers(2)


def test_the_search_of_train_runs_on_the_workers(client):
    frame = pd.DataFrame(Z, columns=list("wxyz")).assign(y=AMOUNT)
    model = AutoModel(model="linear", time=600)
    local = model.fit(frame, "y").summary_
    assert model.set_params(scheduler=client.scheduler.address).fit(frame, "y").summary_ == local
    assert reloaded(model).scheduler is None


def test_the_command_reaches_a_cluster_from_a_process_that_has_no_client(client, tmp_path):
    pd.DataFrame(Z, columns=list("abcd")).assign(y=AMOUNT).to_csv(tmp_path / "t.csv", index=False)
    options = f"--target y --model linear --json --scheduler {client.scheduler.address}".split()
    command = [sys.executable, "-m", "briskit", "train", "t.csv", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=250)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["score"] < 1.2


def test_a_grid_search_runs_under_joblibs_dask_backend(client):
    search = GridSearchCV(Ridge(), {"alpha": [1, 100]})
    local = search.fit(Z, AMOUNT).cv_results_["mean_test_score"]
    with joblib.parallel_config("dask"):
        assert_allclose(search.fit(Z, AMOUNT).cv_results_["mean_test_score"], local)
        processes = cross_val_score(Ridge(), Z, AMOUNT, scoring=lambda *_: os.getpid())
    assert os.getpid() not in processes


def test_a_task_keeps_to_one_thread(monkeypatch):
    monkeypatch.setenv("BRISKIT_THREADS", "4")
    assert (distributed.on_worker(thread_count), thread_count()) == (1, 4)


def test_errors_name_their_cause(client, monkeypatch):
    with pytest.raises(TypeError, match="SVC cannot be fitted on partitions"):
        distributed.fit(SVC(), spread(X), LABEL)
    with pytest.raises(ValueError, match="NaN"):
        distributed.fit(PCA(), spread(np.where(X > 1e9, np.nan, X)))
    with pytest.raises(ValueError, match="1200 rows, but y has 5"):
        distributed.fit(Ridge(), spread(X), AMOUNT[:5])
    monkeypatch.setattr(briskit, "__version__", "0.0.1")
    with pytest.raises(ValueError, match=r"Worker .* has briskit .* this is briskit 0\.0\.1"):
        distributed.fit(PCA(), spread(X))


def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(_client, "CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with (
            pytest.raises(ConnectionError, match=f"Cannot reach .* {address}"),
            distributed.connect(address),
        ):
            pass


def test_without_a_cluster_it_runs_here_and_listens_on_loopback_only(monkeypatch):
    def no_client():
        raise ValueError

    monkeypatch.setattr(_client.distributed, "get_client", no_client)
    with distributed.connect() as client:
        assert client.submit(os.getpid).result() == os.getpid()
        listening = [c for c in psutil.Process().net_connections() if c.status == "LISTEN"]
    assert {connection.laddr.ip for connection in listening} <= {"127.0.0.1", "::1"}
