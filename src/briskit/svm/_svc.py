"""Support vector classification."""

from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from briskit._runtime.inputs import check_labels, check_weights, class_weights, encode_labels
from briskit._runtime.parameters import BOOLEAN, CLASS_WEIGHT, RANDOM_STATE, one_of
from briskit._runtime.progress import Progress
from briskit._runtime.random import check_random_state
from briskit._runtime.state import expect_array
from briskit._runtime.threads import single_threaded_blas
from briskit.svm._base import KernelMachine
from briskit.svm._batch import BatchSolver, Problems, Solutions
from briskit.svm._multiclass import class_pairs, class_scores, couple, votes
from briskit.svm._platt import fit_sigmoids

_FOLDS = 5


def _has_probabilities(model: "SVC") -> bool:
    if not model.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class SVC(ClassifierMixin, KernelMachine):
    """A kernel support vector machine for each pair of classes; the pairs vote.

    Each minimises ``½ |w|² + C Σ weight · max(0, 1 - y (w·φ(x) + b))``, where y is ±1 and
    ``φ(a)·φ(b)`` is the kernel.

    Parameters
    ----------
    C : float, default=1.0
        The price of a row inside the margin. Less is smoother.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        ``exp(-gamma |a - b|²)``, ``a·b``, ``(gamma a·b + coef0)^degree``,
        ``tanh(gamma a·b + coef0)``, X itself, or a function from two matrices to their kernel.
    degree : int, default=3
        The degree of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is ``1 / (n_features * X.var())`` and "auto" is ``1 / n_features``.
    coef0 : float, default=0.0
        The constant of the polynomial and sigmoid kernels.
    shrinking : bool, default=True
        Solve a large problem a working set at a time, which is faster.
    probability : bool, default=False
        Calibrate probabilities by five-fold cross-validation. `predict` and
        `decision_function` then follow them.
    tol : float, default=1e-3
        The largest violation of the optimality conditions that is left.
    cache_size : float, default=200
        Megabytes for rows of the kernel matrix.
    class_weight : dict or "balanced", default=None
        A factor on C for each class.
    verbose : bool, default=False
        Show a progress bar.
    max_iter : int, default=-1
        The most steps for each pair. -1 allows ten million, or 100 for each row if that is more.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or for each pair.
    break_ties : bool, default=False
        Settle a drawn vote by the margins, rather than for the first class.
    random_state : int or RandomState, default=None
        Fixes the folds of `probability`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels that have any weight.
    class_weight_ : ndarray of shape (n_classes,)
        Their factors on C.
    support_ : ndarray of shape (n_SV,)
        The rows that are support vectors, class by class.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        Their values; empty for a precomputed kernel.
    n_support_ : ndarray of shape (n_classes,)
        How many each class has.
    dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_SV)
        Each vector's coefficient against each other class.
    coef_ : ndarray or sparse matrix of shape (n_pairs, n_features)
        w, for the linear kernel only.
    intercept_ : ndarray of shape (n_pairs,)
        b.
    probA_, probB_ : ndarrays of shape (n_pairs,)
        Platt's sigmoid for each pair; empty without `probability`.
    n_iter_ : ndarray of shape (n_pairs,)
        The steps taken.
    fit_status_ : int
        1 if a pair ran out of steps, else 0.
    shape_fit_ : tuple
        The shape of X.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had any.
    """

    _rules = {
        **KernelMachine._rules,
        "probability": BOOLEAN,
        "class_weight": CLASS_WEIGHT,
        "decision_function_shape": one_of("ovr", "ovo"),
        "break_ties": BOOLEAN,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

    def _weigh_classes(self, y: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        """Set the classes that have weight and their factors, and return the rows of each."""
        classes, codes = encode_labels(y)
        factors = class_weights(self.class_weight, classes, codes, weights)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError("Each class_weight must be a finite number that is not negative.")
        counted = weights * factors[codes] > 0
        present = np.flatnonzero(np.bincount(codes[counted]))
        if len(present) < 2:
            raise ValueError(
                f"The number of classes has to be greater than one; got {len(present)} class"
                + " with any weight" * (len(present) < len(classes))
            )
        self.classes_, self.class_weight_ = classes[present], factors[present]
        return [np.flatnonzero(counted & (codes == code)) for code in present]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve each pair of classes, several at once."""
        self._check_parameters()
        X = self._check_rows(X, reset=True)
        weights = check_weights(sample_weight, X.shape[0])
        members = self._weigh_classes(check_labels(self, y, X.shape[0]), weights)
        sizes = np.array([len(rows) for rows in members])
        # The rows of each pair, end to end: those of its first class, then those of its second.
        pairs = np.transpose(class_pairs(len(members)))
        lengths = sizes[pairs].ravel()
        rows = np.concatenate([members[code] for code in pairs.ravel().tolist()])
        own, other = pairs.ravel().repeat(lengths), pairs[:, ::-1].ravel().repeat(lengths)
        side = -1 if len(pairs) == 1 else 1  # of a pair's first class, as in scikit-learn
        bounds = self.C * side * np.sign(other - own) * self.class_weight_[own] * weights[rows]
        problems = Problems(np.concatenate([[0], lengths.cumsum()[1::2]]), rows, bounds)

        n_problems = len(pairs) * (1 + _FOLDS * self.probability)
        with single_threaded_blas(), Progress("SVC", n_problems, self.verbose) as progress:
            data, settings = self._prepare(X, weights, progress)
            solver = BatchSolver(data, settings, n_problems)
            solutions, (slopes, offsets) = solver.solve(problems), np.empty((2, 0))
            if self.probability:
                slopes, offsets = self._calibrate(solver, problems, solutions, members, weights)

        table = np.zeros((len(members) - 1, X.shape[0]))
        table[other - (other > own), rows] = solutions.beta
        used: Any = table.any(axis=0)
        vectors = [rows[used[rows]] for rows in members]
        support = np.concatenate(vectors)
        self.n_support_ = np.array([len(rows) for rows in vectors], np.int32)
        self._dual_coef, self.n_iter_ = table.take(support, axis=1), solutions.n_iter
        self.probA_, self.probB_ = -slopes, -side * offsets
        self._keep(X, settings, support, problems, solutions)
        return self

    def _calibrate(
        self,
        solver: BatchSolver,
        problems: Problems,
        whole: Solutions,
        members: list[np.ndarray],
        weights: np.ndarray,
    ) -> np.ndarray:
        """Each pair's slope and offset, from decision values that were held out."""
        random, folds = check_random_state(self.random_state), np.zeros(len(weights), np.int64)
        shuffled = np.concatenate([random.permutation(rows) for rows in members])
        folds[shuffled] = np.arange(len(shuffled)) % _FOLDS
        values = np.empty(len(problems.rows))
        for fold in range(_FOLDS):
            held_out = folds[problems.rows] == fold
            rest = problems._replace(bounds=np.where(held_out, 0, problems.bounds))
            values[held_out] = solver.solve(rest).values[held_out]
        given = problems.bounds > 0, weights[problems.rows]
        sigmoids = fit_sigmoids(problems.starts, values, *given)
        # With few rows or no signal, held-out values can turn a machine's answer upside down.
        lone, (first, second) = (
            np.array([len(rows) < 2 for rows in members]),
            class_pairs(len(members)),
        )
        trusted = (sigmoids[0] > 0) & ~lone[first] & ~lone[second]
        if trusted.all():
            return sigmoids
        return np.where(trusted, sigmoids, fit_sigmoids(problems.starts, whole.values, *given))

    def _pair_values(self, values: np.ndarray) -> np.ndarray:
        """Decision values; log-odds if they were calibrated."""
        if len(self.probA_) == 0:
            return values
        return -self.probA_ * values + (self.probB_ if len(self.classes_) == 2 else -self.probB_)

    def _class_values(self, values: np.ndarray) -> np.ndarray:
        values, n_classes = self._pair_values(values), len(self.classes_)
        if n_classes == 2:
            return values[:, 0]
        return (
            np.log(couple(values, n_classes))
            if len(self.probA_)
            else class_scores(values, n_classes)
        )

    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each class, or each pair; with two classes, one that favours the second.

        A class's score is its votes plus a share of its margins. With `probability`, scores are
        log-probabilities for classes and log-odds for pairs.
        """
        self._require_fitted("support_")
        by_pair = self.decision_function_shape == "ovo" and len(self.classes_) > 2
        return self._evaluate(X, self._pair_values if by_pair else self._class_values)

    def predict(self, X: Any) -> np.ndarray:
        """The class with most votes or, with `probability`, the most probable."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")

        def winners(values: np.ndarray) -> np.ndarray:
            if len(self.classes_) == 2:
                return (self._class_values(values) > 0).astype(np.intp)
            if self.break_ties or len(self.probA_):
                return self._class_values(values).argmax(axis=1)
            return votes(values, len(self.classes_)).argmax(axis=1)

        codes = self._evaluate(X, winners)
        return self.classes_[codes]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class."""
        self._require_fitted("support_")
        if len(self.probA_) == 0:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        scores = self._evaluate(X, self._class_values)
        return expit(np.column_stack([-scores, scores])) if scores.ndim == 1 else np.exp(scores)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def _check_state(self) -> None:
        super()._check_state()
        expect_array("classes_", self.classes_, None, (max(2, len(self.n_support_)),))
        shape = (len(self.intercept_) if len(self.probA_) else 0,)
        expect_array("probA_", self.probA_, np.float64, shape)
        expect_array("probB_", self.probB_, np.float64, shape)
