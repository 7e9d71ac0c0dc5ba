"""What the classifier and the regressor share: starting weights, epochs, and when to stop."""

import math
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from briskit._engines.blocks import as_source
from briskit._runtime import parameters as rules
from briskit._runtime.estimator import Estimator
from briskit._runtime.inputs import check_features
from briskit._runtime.memory import memory_limit
from briskit._runtime.notices import warn
from briskit._runtime.random import check_random_state
from briskit._runtime.state import FLOATS, Derived, expect, expect_array
from briskit._runtime.threads import single_threaded_blas
from briskit.neural_network._backpropagation import Examples
from briskit.neural_network._lbfgs import minimise, network_objective
from briskit.neural_network._network import (
    Functions,
    PackedWeights,
    Packing,
    layer_sizes,
    weight_dtype,
)
from briskit.neural_network._optimizers import Optimizer
from briskit.neural_network._passes import Learner, predict
from briskit.neural_network._units import ACTIVATIONS, LOSSES

_HIDDEN_FUNCTIONS = rules.one_of("identity", "logistic", "tanh", "relu")
_LAYER_SIZES = rules.Rule(
    "a positive int or a sequence of them",
    lambda value: all(map(rules.integer(1).accepts, np.array(value, object, ndmin=1))),
)
_LEAST_ADAPTIVE_RATE = 1e-6
_NO_MERIT = (-math.inf, -math.inf)
_DIVERGED = (
    "Training diverged to a non-finite loss or weights. Scale X and y, for example with "
    "StandardScaler, or lower learning_rate_init."
)


def is_stochastic(model: Any) -> bool:
    if model.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='adam' or 'sgd', and not 'lbfgs'.")
    return True


class MultilayerPerceptron(Estimator):
    """A fully connected network. Subclasses encode the targets, and score the outputs."""

    _rules = {
        "hidden_layer_sizes": _LAYER_SIZES,
        "activation": _HIDDEN_FUNCTIONS,
        "solver": rules.one_of("adam", "sgd", "lbfgs"),
        "batch_size": rules.one_of("auto") | rules.integer(1),
        "learning_rate": rules.one_of("constant", "invscaling", "adaptive"),
        "momentum": rules.number(0, 1, "[]"),
        "n_iter_no_change": rules.integer(1) | rules.number(math.inf, math.inf, "[]"),
        "random_state": rules.RANDOM_STATE,
        "verbose": rules.VERBOSE,
        **dict.fromkeys(["alpha", "power_t", "tol"], rules.NON_NEGATIVE),
        **dict.fromkeys(["learning_rate_init", "epsilon"], rules.POSITIVE),
        **dict.fromkeys(["max_iter", "max_fun"], rules.integer(1)),
        **dict.fromkeys(["validation_fraction", "beta_1", "beta_2", "dropout"], rules.number(0, 1)),
        **dict.fromkeys(
            ["shuffle", "warm_start", "nesterovs_momentum", "early_stopping"], rules.BOOLEAN
        ),
    }
    coefs_: list[np.ndarray]
    intercepts_: list[np.ndarray]
    out_activation_: str
    n_outputs_: int

    def _encode(
        self, y: Any, sample_weight: Any, n_rows: int, resumes: bool, **options: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Targets for `Examples`, and weights. Sets `n_outputs_` and `out_activation_`."""
        raise NotImplementedError

    def _strata(self, targets: np.ndarray) -> np.ndarray | None:
        """Groups whose shares the validation rows should keep."""
        return None

    def _score(self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
        raise NotImplementedError

    def _learn(self, X: Any, y: Any, sample_weight: Any, partial: bool, **options: Any) -> Self:
        self._check_parameters()
        if partial and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True.")
        if self.dropout and self.solver == "lbfgs":
            raise ValueError("dropout needs solver='adam' or 'sgd'; 'lbfgs' needs a steady loss.")
        resumes = hasattr(self, "coefs_") and (partial or self.warm_start)
        if not resumes:
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
        dtypes = (weight_dtype(self.coefs_),) if resumes else FLOATS
        X = check_features(self, X, reset=not resumes, dtypes=dtypes, sparse="csr")
        targets, weights = self._encode(y, sample_weight, X.shape[0], resumes, **options)
        with np.errstate(over="ignore"):  # too large a target shows as divergence
            examples = Examples(as_source(X), np.ascontiguousarray(targets, X.dtype), weights)
        rows = np.flatnonzero(weights)

        optimizer = getattr(self, "_optimizer", None) if resumes and partial else None
        random: Any = None if optimizer else check_random_state(self.random_state)
        packed = self._resume(X.shape[1]) if resumes else self._start(X.shape[1], X.dtype, random)
        if self.solver == "lbfgs":
            self._optimizer = None
            self._fit_lbfgs(packed, examples, rows)
            return self
        if not (optimizer and optimizer.suits(self.solver, packed.packing)):
            seed = optimizer.seed if optimizer else random.randint(2**63, dtype=np.int64)
            optimizer = Optimizer(self.solver, self.learning_rate_init, int(seed))
        self._optimizer = optimizer
        if not partial or not hasattr(self, "loss_curve_"):
            self._start_history()
        self._fit_stochastic(packed, optimizer, examples, rows, partial)
        return self

    def _sizes(self, n_features: int) -> list[int]:
        hidden = np.array(self.hidden_layer_sizes, object, ndmin=1)
        return [n_features, *map(int, hidden), self.n_outputs_]

    def _start(self, n_features: int, dtype: Any, random: Any) -> PackedWeights:
        """Random weights, small enough that signals neither grow nor fade (Glorot and Bengio)."""
        packing = Packing(self._sizes(n_features), dtype)
        needed = packing.length * (4 * packing.dtype.itemsize + 200 * (self.solver == "lbfgs"))
        if needed > 2**28 and needed > memory_limit():
            raise MemoryError(
                f"Training {packing.n_weights:,} weights needs {needed / 2**30:,.0f} GB, which is "
                "more than there is. Use smaller hidden layers or fewer features."
            )
        packed = PackedWeights(packing)
        for coef, intercept in zip(packed.coefs, packed.intercepts, strict=True):
            bound = math.sqrt((2 if self.activation == "logistic" else 6) / sum(coef.shape))
            coef[...] = random.uniform(-bound, bound, coef.shape)
            intercept[...] = random.uniform(-bound, bound, intercept.shape)
        self.n_layers_, self.n_iter_, self.t_ = len(packing.sizes), 0, 0
        return self._adopt(packed)

    def _resume(self, n_features: int) -> PackedWeights:
        packed = self._weights()
        if packed.packing.sizes != (sizes := self._sizes(n_features)):
            raise ValueError(
                f"Cannot go on from a network with layers of {packed.packing.sizes} units, "
                f"since the data and hidden_layer_sizes ask for {sizes}."
            )
        return self._adopt(packed)

    def _adopt(self, packed: PackedWeights) -> PackedWeights:
        self.coefs_, self.intercepts_ = list(packed.coefs), list(packed.intercepts)
        self._packed = Derived(packed)
        return packed

    def _weights(self) -> PackedWeights:
        """`coefs_` and `intercepts_` for kernels. After loading, the first call packs them."""
        slot = getattr(self, "_packed", None) or Derived(False)
        packed = slot.get(lambda: self._adopt(PackedWeights.copy_of(self.coefs_, self.intercepts_)))
        if packed and packed.holds(self.coefs_, self.intercepts_):
            return packed
        return PackedWeights.copy_of(self.coefs_, self.intercepts_)

    def _functions(self, output: str | None = None) -> Functions:
        hidden, last = ACTIVATIONS[self.activation], ACTIVATIONS[output or self.out_activation_]
        return Functions(hidden, last, LOSSES[self.loss], float(self.dropout))

    def _fit_lbfgs(self, packed: PackedWeights, examples: Examples, rows: np.ndarray) -> None:
        mean_weight = examples.weights[rows].mean()
        learner = Learner(packed, self._functions(), _reweighted(examples, mean_weight), rows, 0)
        objective, places = network_objective(learner, self.alpha / mean_weight)
        with single_threaded_blas(), np.errstate(all="ignore"):  # trial steps may overflow
            start = packed.flat[places].astype(np.float64)
            result = minimise(objective, start, self.tol, self.max_iter, self.max_fun)
        packed.flat[places], self.loss_, self.n_iter_ = result[:3]
        if not math.isfinite(self.loss_):
            self._fail()
        if self.verbose:
            print(f"Iteration {self.n_iter_}, loss = {self.loss_:.8f}")
        if not result.converged:
            _warn(
                f"lbfgs did not converge in {self.n_iter_} iterations. Scale the data, or raise "
                "max_iter and max_fun."
            )

    def _start_history(self) -> None:
        """Begin the record of a `fit`. A warm start adds to the curves, but judges anew."""
        self.loss_curve_: list[float] = getattr(self, "loss_curve_", [])
        self.best_loss_ = None if self.early_stopping else math.inf
        self.best_validation_score_ = -math.inf if self.early_stopping else None
        for name in ("validation_scores_", "validation_loss_curve_"):
            setattr(self, name, (getattr(self, name, None) or []) if self.early_stopping else None)
        self._no_improvement_count = 0

    def _fit_stochastic(
        self,
        packed: PackedWeights,
        optimizer: Optimizer,
        examples: Examples,
        rows: np.ndarray,
        partial: bool,
    ) -> None:
        held_out, best, best_merit = rows[:0], None, _NO_MERIT
        if self.early_stopping:
            rows, held_out = self._split(rows, self._strata(examples.targets), optimizer.seed)
        # Weights are relative to the mean of all so far, so they count even in a batch of one.
        optimizer.rows_seen += len(rows)
        optimizer.weight_seen += float(examples.weights[rows].sum())
        mean_weight = optimizer.weight_seen / optimizer.rows_seen
        batch_size = min(200 if self.batch_size == "auto" else int(self.batch_size), len(rows))
        functions = self._functions()
        learner = Learner(packed, functions, _reweighted(examples, mean_weight), rows, batch_size)
        rule = optimizer.rule(self, packed.packing, self.alpha / mean_weight)
        for self.n_iter_ in range(1, 2 if partial else self.max_iter + 1):  # noqa: B020
            optimizer.seed = learner.draw(optimizer.seed, self.shuffle)
            rule = rule._replace(rate=optimizer.learning_rate)
            self.loss_, optimizer.n_steps = learner.epoch(rule, optimizer.n_steps)
            self.loss_curve_.append(self.loss_)
            self.t_ += len(rows)
            merit = self._judge_epoch(packed, examples, held_out)
            if merit > best_merit:
                best, best_merit = packed.flat.copy(), merit
            if not math.isfinite(self.loss_):
                if best is None:
                    self._fail()
                _warn(f"{_DIVERGED} The weights of the best epoch are kept.")
                break
            if not self._adjust_rate(optimizer) or partial:
                break
        else:
            _warn(f"The loss had not settled after max_iter={self.max_iter} epochs.")
        if best is not None:
            packed.flat[:] = best
        if not partial:
            optimizer.forget_moments()
        if not np.isfinite(packed.flat).all():
            self._fail()

    def _split(
        self, rows: np.ndarray, strata: np.ndarray | None, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Training and validation rows. The first keep at least one row of every stratum."""
        count = math.ceil(self.validation_fraction * len(rows))
        shuffled = np.random.default_rng(seed).permutation(rows)
        groups = np.zeros(len(rows), np.int8) if strata is None else strata[shuffled]
        order = np.argsort(groups, kind="stable")
        spare = order[1:][np.diff(groups[order]) == 0]
        if (count := min(count, len(spare))) < 2:
            raise ValueError(
                f"The validation set is too small: {count} of {len(rows)} samples. Raise "
                "validation_fraction, or set early_stopping=False."
            )
        held_out = np.sort(shuffled[spare[(2 * np.arange(count) + 1) * len(spare) // (2 * count)]])
        return np.delete(rows, np.searchsorted(rows, held_out)), held_out

    def _judge_epoch(
        self: Any, packed: PackedWeights, data: Examples, held_out: np.ndarray
    ) -> tuple[float, float]:
        """Count the epochs without progress. Returns this one's merit: score, then low loss."""
        report, merit = f"Iteration {self.n_iter_}, loss = {self.loss_:.8f}", _NO_MERIT
        if self.early_stopping:
            outputs, losses = predict(packed, self._functions(), data, held_out)
            weights, score = data.weights[held_out], math.nan
            with np.errstate(all="ignore"):
                self.validation_loss_curve_.append(float(losses.sum() / weights.sum()))
                if math.isfinite(self.loss_ + self.validation_loss_curve_[-1]):
                    score = self._score(outputs, data.targets[held_out], weights)
            self.validation_scores_.append(score)
            gain = score - self.best_validation_score_
            if gain >= 0:
                self.best_validation_score_, merit = (
                    score,
                    (score, -self.validation_loss_curve_[-1]),
                )
            report += f", validation score = {score:.6f}"
        else:
            lowest = math.inf if self.best_loss_ is None else self.best_loss_
            gain, self.best_loss_ = lowest - self.loss_, min(lowest, self.loss_)
        self._no_improvement_count = 0 if gain >= self.tol else self._no_improvement_count + 1
        if self.verbose:
            print(report)
        return merit

    def _adjust_rate(self, optimizer: Optimizer) -> bool:
        """Follow the schedule after an epoch. False if it is time to stop."""
        schedule = self.learning_rate if self.solver == "sgd" else "constant"
        if schedule == "invscaling":
            optimizer.learning_rate = self.learning_rate_init / (self.t_ + 1) ** self.power_t
        if self._no_improvement_count <= self.n_iter_no_change:
            return True
        if schedule != "adaptive" or optimizer.learning_rate <= _LEAST_ADAPTIVE_RATE:
            return False
        optimizer.learning_rate /= 5
        self._no_improvement_count = 0
        return True

    def _fail(self) -> None:
        """Leave no useless weights behind to predict with."""
        del self.coefs_, self.intercepts_, self._packed, self._optimizer
        raise ValueError(_DIVERGED)

    def _outputs(self, X: Any, function: str | None = None) -> np.ndarray:
        """The last layer's activations, or what another `function` makes of its net inputs."""
        self._require_fitted("coefs_")
        packed = self._weights()
        dtypes = (packed.packing.dtype.type,)
        X = check_features(self, X, reset=False, dtypes=dtypes, sparse="csr")
        expect(X.shape[1] == packed.packing.sizes[0], "coefs_ does not have a row for each feature")
        examples = Examples(as_source(X), np.empty((0, 1), X.dtype), np.empty(0))
        return predict(packed, self._functions(function), examples, np.arange(X.shape[0]))[0]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_state(self) -> None:
        for coef, intercept in zip(self.coefs_, self.intercepts_, strict=True):
            expect_array("coefs_", coef, FLOATS, (None, None))
            expect_array("intercepts_", intercept, FLOATS, (None,))
        sizes = layer_sizes(self.coefs_, self.intercepts_)
        ends = self.n_features_in_, self.n_outputs_
        expect((sizes[0], sizes[-1]) == ends, "coefs_ does not join the inputs to the outputs")
        known = _HIDDEN_FUNCTIONS.accepts(self.activation) and self.out_activation_ in ACTIVATIONS
        expect(known, "an activation is unknown")


def _reweighted(examples: Examples, mean_weight: float) -> Examples:
    equal = (examples.weights == mean_weight).all()
    return examples._replace(weights=np.empty(0) if equal else examples.weights / mean_weight)


def _warn(message: str) -> None:
    warn(message, ConvergenceWarning)
