"""Kernel support vector machines."""

from functools import partial

from benchmarks import datasets
from benchmarks.workload import Workload, fit_and_predict, model


def machine(name, title, data, kind="SVC", **parameters):
    roots = {"briskit": "briskit", "scikit-learn": "sklearn", "intelex": "sklearnex"}
    contenders = {peer: model(f"{root}.svm.{kind}", **parameters) for peer, root in roots.items()}
    return Workload(f"{kind.lower()}-{name}", title, data, contenders, fit_and_predict)


def california():
    data = datasets.california("one-hot").head(8000)
    return data._replace(y=data.y / 1e5, y_test=data.y_test / 1e5)


WORKLOADS = [
    machine(
        "adult",
        "SVC fit and predict, 20,000 adult one-hot",
        lambda: datasets.adult("one-hot").head(20_000),
    ),
    machine("letter", "SVC C=10 fit and predict, letter", datasets.letter, C=10),
    machine("mnist", "SVC fit and predict, 8,000 MNIST", partial(datasets.mnist, 8000)),
    machine("iris", "SVC fit and predict, iris", datasets.iris),
    machine("california", "SVR C=10 fit and predict, 8,000 california", california, "SVR", C=10),
]
