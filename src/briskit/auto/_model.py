"""The public face of automatic training."""

import contextlib
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from briskit._runtime import parameters as p
from briskit._runtime.compile import CompileLog
from briskit._runtime.estimator import Estimator
from briskit._runtime.state import Derived, expect
from briskit.auto._evaluation import Evaluation
from briskit.auto._families import FAMILIES
from briskit.auto._findings import describe_oddities, finding, judge
from briskit.auto._metrics import CLASSIFICATION, METRICS, REGRESSION, stand_in
from briskit.auto._problem import Problem, Wishes
from briskit.auto._target import Target
from briskit.auto._training import Training, train
from briskit.tables import ColumnOptions, Notation, ReadOptions, Schema, find_column


class AutoModel(Estimator):
    """Find, blend and honestly score the best models for a table.

    A fifth of the rows is held out. Candidates are tuned, blended and calibrated by
    cross-validation on the others, and the blend is scored once on the held-out rows. Then it is
    fitted again to every row.

    Parameters
    ----------
    task : {"classification", "regression"}, optional
        Inferred from the target by default.
    metric : str, optional
        "roc_auc" (the default for two classes), "log_loss" (for more), "accuracy",
        "balanced_accuracy", "f1", "rmse" (the default for regression), "mae" or "r2".
    time : float, default=60
        Seconds to spend, compiling apart. Small tables finish sooner.
    model : {"linear", "boosting", "forest", "svm", "mlp", "knn"}, optional
        Search this family only.
    group : str, optional
        A column whose groups, such as patients, are never split between training and scoring.
    time_column : str, optional
        A column of dates or numbers. Models are then always scored on later rows.
    kinds : dict, optional
        Overrides the inferred kinds of columns: "number", "category", "date", "text" or
        "identifier".
    orders : dict, optional
        The levels of ordered categories, lowest first, by column.
    drop : list of str, optional
        Columns to leave out.
    random_state : int, default=0
        Seeds the splits and the search.
    scheduler : str, optional
        The address of a Dask scheduler whose workers run the search.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    summary_ : dict
        "task", "metric", the held-out "score" with its 95% "interval", the trivial "baseline",
        the cross-validated "leaderboard" and the "findings".
    classes_ : ndarray of shape (n_classes,)
        For classification.
    schema_ : Schema
        The kind of each column.
    n_rows_ : int
        Rows that the final model learned from.
    evaluation_ : Evaluation or None
        The held-out rows and their predictions. It is left out of saved and copied models.
    """

    _rules = {
        "task": p.one_of(CLASSIFICATION, REGRESSION) | p.NONE,
        "metric": p.instance_of(str) | p.NONE,
        "time": p.POSITIVE,
        "model": p.one_of(*FAMILIES) | p.NONE,
        "kinds": p.instance_of(dict) | p.NONE,
        "orders": p.instance_of(dict) | p.NONE,
        "drop": p.ARRAY_LIKE | p.NONE,
        "random_state": p.integer(0, 2**31),
        "scheduler": p.instance_of(str) | p.NONE,
        "verbose": p.VERBOSE,
    }

    def __init__(
        self,
        *,
        task: str | None = None,
        metric: str | None = None,
        time: float = 60,
        model: str | None = None,
        group: str | None = None,
        time_column: str | None = None,
        kinds: Mapping[str, str] | None = None,
        orders: Mapping[str, Sequence[Any]] | None = None,
        drop: Sequence[str] | None = None,
        random_state: int = 0,
        scheduler: str | None = None,
        verbose: bool = False,
    ) -> None:
        self.task = task
        self.metric = metric
        self.time = time
        self.model = model
        self.group = group
        self.time_column = time_column
        self.kinds = kinds
        self.orders = orders
        self.drop = drop
        self.random_state = random_state
        self.scheduler = scheduler
        self.verbose = verbose

    def fit(self, frame: Any, target: Any) -> Self:
        """Learn from a DataFrame. `target` names a column, or holds a value for each row."""
        with self._training() as (wishes, end):
            frame = _as_frame(frame)
            if np.ndim(target) > 0:
                name = getattr(target, "name", None) or "target"
                if name in frame or len(target) != len(frame):
                    raise ValueError(
                        "Name the target's column, or give a value for each row apart from it."
                    )
                frame, target = frame.assign(**{str(name): np.asarray(target)}), str(name)
            return self._adopt(train(Problem.of(frame, target, wishes), wishes, end))

    def fit_stream(
        self, path: str | PathLike[str], target: str, options: ReadOptions | None = None
    ) -> Self:
        """Learn from a file, or a folder of files, that is larger than memory."""
        from briskit.auto._streaming import train_on_stream

        with self._training() as (wishes, end):
            return self._adopt(train_on_stream(path, target, options, wishes, end))

    def fit_images(self, folder: str | PathLike[str]) -> Self:
        """Learn from a folder of images with a subfolder for each class.

        It needs the extra "deep". One network is trained, and is not fitted again to every image.
        """
        with self._training() as (wishes, end):
            from briskit.auto._images import train_on_images  # slow, so on the clock

            return self._adopt(train_on_images(folder, wishes, end))

    @contextlib.contextmanager
    def _training(self) -> Iterator[tuple[Wishes, float]]:
        self._check_parameters()
        drop = [] if self.drop is None else list(self.drop)
        wishes = Wishes(
            self.task,
            self.metric,
            self.time,
            self.model,
            self.group,
            self.time_column,
            ColumnOptions(self.kinds or {}, self.orders or {}, drop),
            self.random_state,
            self.scheduler,
            bool(self.verbose),
        )
        with warnings.catch_warnings():  # a candidate is judged by its score, converged or not
            warnings.simplefilter("ignore", ConvergenceWarning)
            yield wishes, CompileLog.clock() + self.time

    def _adopt(self, training: Training) -> Self:
        self._predictor, self._prior = training.predictor, training.prior
        self.target_, self.n_rows_ = training.evaluation.target, training.n_rows
        self.summary_ = training.evaluation.summary()
        self._evaluation = Derived(training.evaluation)
        return self

    @property
    def evaluation_(self) -> Evaluation | None:
        return self._evaluation.get(lambda: None)

    @property
    def schema_(self) -> Schema:
        return self._predictor.schema

    @property
    def classes_(self) -> np.ndarray:
        if not self.target_.classes:
            raise AttributeError("A regression has no classes.")
        return pd.Series(self.target_.classes).to_numpy()

    def predict_chunks(
        self, chunks: Iterable[pd.DataFrame], notes: list[str]
    ) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Each chunk of one file with its `predict_table`. At the end, oddities go in `notes`."""
        self._require_fitted("summary_")
        notation, oddities = None, Counter[Any]()
        for chunk in chunks:
            notation = notation or Notation(chunk)
            predicted = self._predictor.predict(chunk, notation, oddities)
            yield chunk, pd.DataFrame(self._output_columns(predicted), chunk.index)
        notes += describe_oddities(oddities)

    def _output_columns(self, predicted: np.ndarray) -> dict[str, np.ndarray]:
        mixer = self._predictor.mixer
        if not self.target_.classes:
            lower, upper = mixer.interval(predicted)
            return {"prediction": predicted, "lower": lower, "upper": upper}
        names = [f"probability_{label}" for label in self.target_.classes]
        chosen = self.classes_[mixer.votes(predicted).argmax(axis=1)]
        return {"prediction": chosen, **dict(zip(names, predicted.T, strict=True))}

    def predict_table(self, frame: Any) -> pd.DataFrame:
        """``prediction``, then ``probability_<class>`` for each class, or ``lower`` and ``upper``.

        Columns are matched by name. ``attrs["notes"]`` counts unseen categories, unreadable cells
        and values outside the training range.
        """
        notes: list[str] = []
        [(_, table)] = self.predict_chunks([_as_frame(frame)], notes)
        table.attrs["notes"] = notes
        return table

    def predict(self, frame: Any) -> np.ndarray:
        return self.predict_table(frame)["prediction"].to_numpy()

    @available_if(lambda self: not hasattr(self, "target_") or len(self.classes_))
    def predict_proba(self, frame: Any) -> np.ndarray:
        """Calibrated probabilities, in the order of `classes_`."""
        return self.predict_table(frame).iloc[:, 1:].to_numpy()

    def evaluate(self, frame: Any) -> Evaluation:
        """Score the model on a table that has the target, and that it did not learn from."""
        self._require_fitted("summary_")
        frame = _as_frame(frame)
        notation, oddities, target = Notation(frame), Counter[Any](), self.target_
        y = target.encode(frame[find_column(target.name, frame)], notation)
        skipped = {"no_target": np.isnan(y), "unknown_class": (y < 0) & bool(target.classes)}
        usable = ~(skipped["no_target"] | skipped["unknown_class"])
        if not usable.any():
            raise ValueError(f"No row has a value of {target.name!r} that the model knows.")
        frame, y = frame[usable], y[usable].astype(np.intp if target.classes else float)
        predicted = self._predictor.predict(frame, notation, oddities)
        metric, mixer = METRICS[self.summary_["metric"]], self._predictor.mixer
        metric = metric if metric.is_defined(y) else stand_in(metric)
        result = Evaluation.of(
            target, metric, mixer, frame, y, np.arange(len(y)), predicted, self._prior
        )
        result.findings += judge(result)
        for kind, rows in skipped.items():
            if rows.any():
                reason = "no target" if kind == "no_target" else "a class that the model never saw"
                result.findings.append(
                    finding(kind, f"Rows left out for {reason}: {rows.sum():,}.")
                )
        result.findings += [finding("drift", line) for line in describe_oddities(oddities)]
        return result

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"scheduler": None}  # an address is no part of a model

    def _check_state(self) -> None:
        expect(isinstance(self.target_, Target), "the target is missing")
        expect(isinstance(self.schema_, Schema), "the schema is missing")
        expect(self.summary_["metric"] in METRICS, "the metric is unknown")
        expect(np.size(self._prior) == max(1, len(self.target_.classes)), "the prior is damaged")


def _as_frame(table: Any) -> pd.DataFrame:
    frame = table.to_pandas() if hasattr(table, "to_pandas") else table
    frame = frame if isinstance(frame, pd.DataFrame) else pd.DataFrame(frame)
    if frame.empty:
        raise ValueError("The table is empty.")
    if (repeated := frame.columns.astype(str).duplicated()).any():
        raise ValueError(f"Two columns are named {frame.columns[repeated][0]!r}.")
    return frame
