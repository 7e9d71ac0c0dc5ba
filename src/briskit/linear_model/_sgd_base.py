"""What the gradient-descent estimators share: settings, starting points, history and warnings."""

import copy
import functools
import math
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit
from sklearn.utils.multiclass import unique_labels

from briskit._engines import losses
from briskit._engines.blocks import as_source
from briskit._engines.rows import Rows
from briskit._runtime.arrays import all_finite
from briskit._runtime.inputs import (
    check_features,
    check_labels,
    check_weights,
    class_weights,
    encode_labels,
)
from briskit._runtime.notices import warn
from briskit._runtime.parameters import (
    BOOLEAN,
    CLASS_WEIGHT,
    N_JOBS,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    RANDOM_STATE,
    VERBOSE,
    integer,
    number,
    one_of,
)
from briskit._runtime.progress import Progress
from briskit._runtime.random import random_streams
from briskit._runtime.state import FLOATS, expect
from briskit.linear_model import _sgd_loop as loop
from briskit.linear_model._base import (
    LinearClassifier,
    LinearModel,
    SparseCoefficients,
    require_classes,
)
from briskit.linear_model._sgd_state import DescentState

REGRESSION_LOSSES = {
    "squared_error": losses.SQUARED_ERROR,
    "huber": losses.HUBER,
    "epsilon_insensitive": losses.EPSILON_INSENSITIVE,
    "squared_epsilon_insensitive": losses.SQUARED_EPSILON_INSENSITIVE,
}
LOSSES = REGRESSION_LOSSES | {
    "hinge": losses.HINGE,
    "log_loss": losses.LOG_LOSS,
    "modified_huber": losses.MODIFIED_HUBER,
    "squared_hinge": losses.SQUARED_HINGE,
    "perceptron": losses.PERCEPTRON,
}


class GradientDescent(SparseCoefficients, LinearModel):
    """A subclass takes some of these as parameters, and keeps the value given here for the rest."""

    loss: str
    penalty: str | None = None
    alpha = 0.0
    l1_ratio: Any = 0.0
    epsilon = 0.1
    learning_rate = "constant"
    eta0: Any
    power_t = 0.5
    batch_size: int | None = 1
    average: int = False
    early_stopping = False
    validation_fraction = 0.1
    n_jobs: int | None = None

    _rules = dict.fromkeys(
        ("fit_intercept", "shuffle", "early_stopping", "warm_start"), BOOLEAN
    ) | {
        "penalty": one_of("l2", "l1", "elasticnet") | NONE,
        "alpha": NON_NEGATIVE,
        "l1_ratio": number(0, 1, "[]") | NONE,
        "max_iter": integer(1),
        "tol": NON_NEGATIVE | NONE,
        "verbose": VERBOSE,
        "epsilon": NON_NEGATIVE,
        "n_jobs": N_JOBS,
        "random_state": RANDOM_STATE,
        "learning_rate": one_of(*loop.SCHEDULES),
        "eta0": POSITIVE,
        "power_t": NON_NEGATIVE,
        "validation_fraction": number(0, 1, "()"),
        "n_iter_no_change": integer(1),
        "class_weight": CLASS_WEIGHT,
        "average": BOOLEAN | integer(0),
        "batch_size": integer(1) | NONE,
    }
    _dtypes: tuple[type, ...] = FLOATS
    _descent: DescentState
    loss_curve_: list[float]

    @functools.cached_property
    def coef_(self) -> np.ndarray:
        # Built on demand, since that costs more than the `partial_fit` of a small sparse batch.
        descent = self._descent
        coef = descent.coef()
        if not descent.is_averaged:
            folded = copy.copy(descent)
            folded.raw, folded.table = coef, descent.table.copy()
            folded.table[:, loop.SCALE] = 1
            self._descent = folded
        return coef if hasattr(self, "classes_") else coef[0]

    def _scoring_terms(self) -> tuple[Any, Any, Any]:
        descent = vars(self).get("_descent")
        if descent is None or "coef_" in vars(self) or descent.is_averaged:
            return super()._scoring_terms()
        return descent.raw, descent.table[:, loop.SCALE], self.intercept_

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.learning_rate == "optimal" and self.alpha == 0:
            raise ValueError("alpha must be > 0 with learning_rate='optimal', which divides by it.")
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'.")
        if self.learning_rate in ("pa1", "pa2") and self.loss not in (
            "hinge",
            "epsilon_insensitive",
        ):
            raise ValueError(
                f"learning_rate={self.learning_rate!r} only works with loss 'hinge' or "
                f"'epsilon_insensitive', not {self.loss!r}."
            )

    def _check_batch(self, X: Any, sample_weight: Any, first: bool) -> tuple[Any, Any]:
        started = not first and hasattr(self, "_descent")
        dtypes = (self._descent.raw.dtype.type,) if started else self._dtypes
        X = check_features(self, X, reset=first, dtypes=dtypes, sparse="csr")
        if X.dtype not in dtypes:
            X = X.astype(dtypes[0])
        return X, None if sample_weight is None else check_weights(sample_weight, X.shape[0])

    def _begin_partial_fit(self) -> bool:
        """Whether this is the first call."""
        self._check_parameters()
        if self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit.")
        return not hasattr(self, "t_")

    def _start(self, rows: Rows, n_problems: int, coef: Any, intercept: Any) -> None:
        """Begin at the given weights, or else those of the last fit if warm, or else at zero."""
        if self.warm_start and hasattr(self, "intercept_"):
            coef = self.coef_ if coef is None else coef
            intercept = self.intercept_ if intercept is None else intercept
        raw = np.zeros((n_problems, rows.n_columns), rows.dtype)
        if coef is not None:
            coef = np.atleast_2d(coef.toarray() if sp.issparse(coef) else coef)
            if coef.shape != raw.shape:
                raise ValueError(
                    f"Provided coef_init does not match dataset: {coef.shape} != {raw.shape}."
                )
            raw[:] = coef
        if intercept is not None and np.shape(np.atleast_1d(intercept)) != (n_problems,):
            raise ValueError(
                f"Provided intercept_init does not match dataset: need {n_problems} values."
            )
        # Every row moves the intercept, and few move a rare column's weight. With such columns
        # the intercept would jitter, so it takes shorter steps.
        sample = rows.X[:1000] if rows.n_rows > 1000 else rows.X
        filled = np.count_nonzero(sample.data if rows.is_sparse else sample)
        rate = 0.01 if filled < 0.05 * sample.shape[0] * rows.n_columns else 1.0
        self._descent = DescentState(raw, np.zeros(1) if intercept is None else intercept, rate)
        self.__dict__.pop("coef_", None)
        self.t_, self.loss_curve_ = 1.0, []

    def _resume(self) -> None:
        """Take over `coef_` and `intercept_`, which their user may have changed."""
        descent = self._descent
        coef = self.__dict__.pop("coef_", None)
        if descent.is_averaged:
            return
        if coef is not None:
            coef = coef.toarray() if sp.issparse(coef) else coef
            descent.raw = np.array(coef, descent.raw.dtype, order="C").reshape(descent.raw.shape)
        descent.table = descent.table.copy()
        descent.table[:, loop.INTERCEPT] = self.intercept_

    def _settings(self, rows: Rows, n_training: int, stops: bool) -> loop.Settings:
        share = {"l1": 1.0, "elasticnet": self.l1_ratio}.get(self.penalty or "", 0.0)
        alpha, batch_size = float(self.alpha), min(self.batch_size or n_training, n_training)
        strength, stochastic = alpha if self.penalty else 0.0, self.batch_size == 1
        # Clipping keeps a bad start finite, so that a falling rate can recover from it.
        clips = stochastic and self.learning_rate != "constant"
        return loop.Settings(
            loss=LOSSES[self.loss],
            epsilon=float(self.epsilon),
            largest_slope=1e12 * max(1.0, float(np.abs(rows.y).max())) if clips else math.inf,
            l1=float(strength * share),
            l2=float(strength * (1 - share)),
            schedule=loop.SCHEDULES.index(self.learning_rate),
            alpha=alpha,
            first_step=alpha**-0.75 if alpha else 0.0,  # Bottou's first rate, alpha ** -0.25
            power_t=float(self.power_t),
            intercept_rate=float(self.fit_intercept)
            * (self._descent.intercept_rate if stochastic else 1),
            average_from=float(self.average or math.inf),
            batch_size=int(batch_size),
            shuffles=bool(self.shuffle and batch_size < n_training),
            tol=float(self.tol) if stops and self.tol is not None else math.nan,
            n_iter_no_change=int(self.n_iter_no_change),
        )

    def _examples(self, rows: Rows) -> loop.Examples:
        order, held_out, weights = np.arange(rows.n_rows), np.arange(0), rows.weights_or_ones
        if self.early_stopping:
            splitter = StratifiedShuffleSplit if hasattr(self, "classes_") else ShuffleSplit
            split = splitter(1, test_size=self.validation_fraction, random_state=self.random_state)
            order, held_out = map(np.sort, next(split.split(order, rows.y)))
        if self.batch_size != 1 and rows.weights is not None:  # a batch takes a weighted mean
            weights = weights / weights[order].mean()
        targets = rows.y.astype(np.float64, copy=False)
        return loop.Examples(as_source(rows.X), targets, weights, order, held_out)

    def _descend(self, rows: Rows, table: np.ndarray, max_epochs: int, stops: bool) -> np.ndarray:
        examples, stream = self._examples(rows), random_streams(self.random_state, 1)[0]
        settings = self._settings(rows, len(examples.order), stops)
        with Progress(type(self).__name__, max_epochs, self.verbose) as progress:
            return self._descent.run(
                examples, settings, table, stream, max_epochs, self.n_jobs, progress
            )

    def _train(self, rows: Rows, problems: np.ndarray, whole: bool) -> np.ndarray:
        """Run a `whole` fit or one epoch. `problems` has rows of (label, two class weights)."""
        table = np.zeros((len(problems), loop.N_COLUMNS))
        table[:, loop.LABEL : loop.STEP] = problems
        table[:, loop.STEP], table[:, loop.BEST] = self.t_, np.inf
        table[:, loop.RATE] = math.nan if isinstance(self.eta0, str) else self.eta0
        history = self._descend(rows, table, self.max_iter if whole else 1, whole)
        raw = self._descent.raw
        touched = raw[:, rows.X.indices] if rows.is_sparse and rows.X.nnz < rows.n_columns else raw
        if np.isinf(history).any() or not (all_finite(touched) and all_finite(self._descent.table)):
            for name in [name for name in vars(self) if name.endswith("_") or name == "_descent"]:
                delattr(self, name)
            raise ValueError(
                f"The weights overflowed by epoch {len(history)}: {self._rate_in_words()} is too "
                "large for this data. Lower the rate, or scale the columns."
            )
        for epoch in np.flatnonzero(np.isnan(history).any(axis=(1, 2))):
            # A problem that has stopped keeps its last figures.
            history[epoch] = np.where(np.isnan(history[epoch]), history[epoch - 1], history[epoch])
        totals = history.sum(axis=1)
        self.loss_curve_ += totals[:, 0].tolist()
        self.n_iter_, self.t_ = len(history), float(table[:, loop.STEP].max())
        self.intercept_ = self._descent.intercept()
        if whole:
            self.coef_  # noqa: B018  (builds it)
        if not self._warn_of_growth(rows, totals[:, 0] / len(problems)) and (
            whole and self.tol is not None and not table[:, loop.DONE].all()
        ):
            message = f"The loss was still falling after max_iter={self.max_iter} epochs. Raise it."
            warn(message, ConvergenceWarning)
        return totals

    def _rate_in_words(self) -> str:
        if self.learning_rate == "optimal":
            return f"the 'optimal' learning rate for alpha={self.alpha}"
        return f"the learning rate eta0={self.eta0}"

    def _warn_of_growth(self, rows: Rows, curve: np.ndarray) -> bool:
        """Warn if the loss has grown, or exploded, past that of predicting zero."""
        if self.loss == "perceptron":  # whose rate only scales the weights
            return False
        size = 1.0 if hasattr(self, "classes_") else float(np.abs(rows.y).max())
        at_zero = losses.loss_terms(LOSSES[self.loss], 0.0, 0.0, size)[0]
        at_zero = max(at_zero, size * self.epsilon) if self.loss == "huber" else at_zero
        noise = 1.0 if self.batch_size is None else 2.0
        grew = curve[-1] > noise * max(curve[0], at_zero) * (1 + 1e-9)
        if grew := grew or ("squared" in self.loss and curve[-1] > 1e8 * at_zero > 0):
            warn(
                f"The loss grew to {curve[-1]:.3g}: {self._rate_in_words()} is too large for this "
                "data. Lower the rate, or scale the columns. loss_curve_ has each epoch's loss.",
                ConvergenceWarning,
            )
        return bool(grew)

    def __getstate__(self) -> dict[str, Any]:
        """Plain weights are stored once, in `_descent`, from which `coef_` is built again."""
        state = dict(super().__getstate__())
        coef, descent = state.get("coef_"), state.get("_descent")
        if isinstance(coef, np.ndarray) and descent and np.may_share_memory(coef, descent.raw):
            del state["coef_"]
        return state

    def _check_state(self) -> None:
        n_classes = len(getattr(self, "classes_", ()))
        shape = (n_classes if n_classes > 2 else 1, self.n_features_in_)
        expect(self._descent.raw.shape == shape, "the weights have the wrong shape")
        super()._check_state()


class DescentClassifier(GradientDescent, LinearClassifier):
    """Two classes are one problem; with more, each class is set against the rest."""

    class_weight: Any
    errors_: list[int]

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Fit to dense or sparse X and class labels y, from zero or from the given weights."""
        self._check_parameters()
        X, weights = self._check_batch(X, sample_weight, first=True)
        classes, codes = encode_labels(check_labels(self, y, X.shape[0]))
        rows = Rows(X, codes, weights)
        require_classes(self, classes)
        problems = self._problems(rows, classes)
        self._start(rows, len(problems), coef_init, intercept_init)
        self.classes_, self.errors_ = classes, []
        self.errors_ += self._train(rows, problems, whole=True)[:, 1].astype(int).tolist()
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Run one epoch over a batch. The first call needs `classes`: every label that may come."""
        first = self._begin_partial_fit()
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit, which sees only a part "
                "of the rows. Pass a dict, such as one from compute_class_weight."
            )
        classes = self._stream_classes(classes, first)
        X, weights = self._check_batch(X, sample_weight, first)
        present, codes = encode_labels(check_labels(self, y, X.shape[0]))
        position = {label: code for code, label in enumerate(classes.tolist())}
        if unknown := [label for label in present.tolist() if label not in position]:
            raise ValueError(
                f"y has labels {unknown} that are not among the classes {list(position)}."
            )
        rows = Rows(X, np.array([position[label] for label in present.tolist()])[codes], weights)
        problems = self._problems(rows, classes)
        if first:
            self._start(rows, len(problems), None, None)
            self.classes_, self.errors_ = classes, []
        else:
            self._resume()
        self.errors_.append(int(self._train(rows, problems, whole=False)[0, 1]))
        return self

    def _stream_classes(self, classes: Any, first: bool) -> np.ndarray:
        if first:
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            require_classes(self, classes := unique_labels(classes))
            return classes
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} is not the same as before: {self.classes_!r}.")
        return self.classes_

    def _problems(self, rows: Rows, classes: np.ndarray) -> np.ndarray:
        weights = class_weights(self.class_weight, classes, rows.y, rows.weights_or_ones)
        if len(classes) == 2:
            return np.array([[1, weights[1], weights[0]]])
        return np.column_stack((np.arange(len(classes)), weights, np.ones(len(classes))))
