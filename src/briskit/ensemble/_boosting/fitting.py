"""What both boosting estimators do: hold out rows, run the rounds, stop early and predict."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from briskit._runtime import parameters as rules
from briskit._runtime.inputs import check_weights
from briskit._runtime.progress import Progress
from briskit._runtime.random import check_random_state, random_streams
from briskit._runtime.state import Derived, expect, expect_array
from briskit.ensemble._boosting import objectives
from briskit.ensemble._boosting.binning import bin_tables
from briskit.ensemble._boosting.booster import Booster, GrownTree, as_part
from briskit.ensemble._boosting.records import Rules
from briskit.tree._features import CATEGORICAL_FEATURES, TableEstimator, monotonic_directions
from briskit.tree._layout import Trees
from briskit.tree._predictor import Predictor

RULES = {
    "learning_rate": rules.POSITIVE,
    "max_iter": rules.integer(1),
    "max_leaf_nodes": rules.integer(2) | rules.NONE,
    "max_depth": rules.integer(1) | rules.NONE,
    "min_samples_leaf": rules.integer(1),
    "l2_regularization": rules.NON_NEGATIVE,
    "max_features": rules.fraction(),
    "subsample": rules.number(0, 1, "(]"),
    "max_bins": rules.integer(2, 255),
    "categorical_features": CATEGORICAL_FEATURES,
    "monotonic_cst": rules.ARRAY_LIKE | rules.instance_of(dict) | rules.NONE,
    "interaction_cst": (
        rules.instance_of(list, tuple) | rules.one_of("pairwise", "no_interactions") | rules.NONE
    ),
    "warm_start": rules.BOOLEAN,
    "early_stopping": rules.one_of("auto") | rules.BOOLEAN,
    "scoring": rules.instance_of(str) | rules.CALLABLE | rules.NONE,
    "validation_fraction": rules.fraction("()") | rules.integer(1) | rules.NONE,
    "n_iter_no_change": rules.integer(1),
    "tol": rules.NON_NEGATIVE,
    "verbose": rules.VERBOSE,
    "random_state": rules.RANDOM_STATE,
}
_MAX_ROWS = 2**28  # beyond this, counts would leave too few bits for hessians
_SCORED_ROWS = 10_000  # training rows that a scorer sees


class Rows(NamedTuple):
    X: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    def take(self, chosen: np.ndarray) -> "Rows":
        X = (
            self.X.T.take(chosen, axis=1).T
            if self.X.flags.f_contiguous
            else self.X.take(chosen, axis=0)
        )
        return Rows(X, self.targets[chosen], self.weights[chosen])

    def weighty(self) -> "Rows":
        return self if self.weights.all() else self.take(np.flatnonzero(self.weights))


def _interaction_sets(constraints: Any, n_features: int) -> np.ndarray:
    """The parameter `interaction_cst` as a mask of features for each set."""
    if constraints is None:
        return np.zeros((0, n_features), bool)
    if isinstance(constraints, str):
        size = min(n_features, 2 if constraints == "pairwise" else 1)
        constraints = itertools.combinations(range(n_features), size)
    try:
        sets = [list(members) for members in constraints]
    except TypeError:
        raise ValueError(
            f"Interaction constraints must be a sequence of tuples or lists, got: {constraints!r}."
        ) from None
    mask = np.zeros((len(sets) + 1, n_features), bool)
    for row, members in zip(mask, sets, strict=False):
        if not all(isinstance(j, int | np.integer) and 0 <= j < n_features for j in members):
            raise ValueError(
                "Interaction constraints must consist of integer indices in [0, n_features - 1] = "
                f"[0, {n_features - 1}], specifying the position of features, got: {members!r}"
            )
        row[members] = True
    mask[-1] = ~mask.any(axis=0)
    return mask


class Boosting(TableEstimator):
    """A constant plus a sum of trees. Subclasses read the targets and name the loss."""

    _accepts_sparse, _accepts_infinity = False, True
    _read_rows: Any
    _labels_of: Any
    _loss_code: Any
    n_trees_per_iteration_: int
    n_iter_: int
    train_score_: np.ndarray
    validation_score_: np.ndarray
    _trees: Trees
    _baseline: np.ndarray
    _link: int  # the loss that the scores were fitted to

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Boost. Early stopping watches `X_val` and `y_val`, or else rows that it holds out."""
        self._check_parameters()
        if (X_val is None) != (y_val is None):
            given, lacking = ("X_val", "y_val") if y_val is None else ("y_val", "X_val")
            raise ValueError(f"{given} is provided, but {lacking} was not provided.")
        if X_val is not None and not self.early_stopping:
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is False."
            )
        is_warm = self.warm_start and hasattr(self, "_trees")
        if is_warm and self.max_iter < self.n_iter_:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to "
                f"n_iter_={self.n_iter_} when warm_start==True"
            )
        X = self._read(X) if is_warm else self._read_training(X, self.categorical_features)
        if len(X) > _MAX_ROWS:
            raise ValueError(f"Boosting takes at most {_MAX_ROWS:,} rows; X has {len(X):,}.")
        weights = check_weights(sample_weight, len(X))
        training, held = Rows(X, *self._read_rows(y, weights, not is_warm)).weighty(), None
        if X_val is not None:
            X_val = self._read(X_val)
            weights = check_weights(sample_weight_val, len(X_val))
            held = Rows(X_val, *self._read_rows(y_val, weights, False)).weighty()
        if not is_warm:
            self._seed = int(check_random_state(self.random_state).randint(2**31))
        self.do_early_stopping_ = bool(self.early_stopping)
        if self.early_stopping == "auto":
            self.do_early_stopping_ = len(training.X) > 10_000 or held is not None
        if self.do_early_stopping_ and held is None and self.validation_fraction is not None:
            training, held = self._hold_out(training, self.validation_fraction)
        self._boost(training, held, is_warm)
        return self

    def _hold_out(self, rows: Rows, size: float) -> tuple[Rows, Rows | None]:
        """Split off a share or number of the rows. Classes give alike, but each keeps a row."""
        n_rows = len(rows.X)
        share = size / n_rows if isinstance(size, int | np.integer) else size
        if share >= 1:
            raise ValueError(
                f"validation_fraction={size} leaves none of {n_rows} rows to train on."
            )
        order = np.random.default_rng(self._seed).permutation(n_rows)
        if is_classifier(self):
            order = order[np.argsort(rows.targets[order].astype(np.int16), kind="stable")]
        is_chosen = np.diff(np.ceil(np.arange(n_rows + 1) * share - 1e-9)) > 0
        is_chosen[-1] = False
        if is_classifier(self):
            is_chosen[:-1] &= np.diff(rows.targets[order]) == 0
        is_held = np.zeros(n_rows, bool)
        is_held[order[is_chosen]] = True
        if not is_held.any():
            return rows, None
        return rows.take(np.flatnonzero(~is_held)), rows.take(np.flatnonzero(is_held))

    def _booster(self, parts: list[Rows], is_warm: bool) -> Booster:
        X, targets, weights = parts[0]
        (loss, quantile), n_features = self._loss_code(), X.shape[1]
        if is_warm:
            expect(loss == self._link, "With warm_start, the loss must stay the same.")
            scores = np.vstack([self._scores_of(rows.X) for rows in parts]).T.copy()
        else:
            n_scores = self.n_trees_per_iteration_
            self._baseline = objectives.best_constant(loss, quantile, targets, weights, n_scores)
            self._link = loss
            scores = np.repeat(self._baseline[:, None], sum(len(rows.X) for rows in parts), axis=1)
        if self.monotonic_cst is not None and len(scores) > 1:
            raise ValueError(
                "monotonic constraints are not supported for multiclass classification."
            )
        is_categorical = np.zeros(n_features, bool) | (
            self.is_categorical_ is not None and self.is_categorical_
        )
        names = getattr(self, "feature_names_in_", None)
        monotonic = monotonic_directions(self.monotonic_cst, is_categorical, names)
        sets = _interaction_sets(self.interaction_cst, n_features)
        tables = [rows.X for rows in parts]
        bins = bin_tables(tables, weights, self._level_counts(), self.max_bins, self._seed)

        # Limits on hessians are counted in rows, so they shrink with tiny weights or counts.
        unit = min(1.0, np.mean(weights * targets if loss == objectives.POISSON else weights))
        most_leaves = max(1, len(X) // self.min_samples_leaf)
        settings = {
            "max_leaves": min(self.max_leaf_nodes or most_leaves, most_leaves),
            "best_first": (self.max_leaf_nodes or most_leaves) < most_leaves,
            "max_depth": min(self.max_depth or most_leaves, most_leaves),
            "min_rows": min(self.min_samples_leaf, len(X)),
            "min_hessian": 1e-3 * unit,
            "l2": self.l2_regularization,
            "smoothing": 10 * unit,
            "learning_rate": self.learning_rate,
            "max_step": np.inf if loss <= objectives.PINBALL else objectives.MAX_LOG_STEP,
            "subsample": self.subsample,
            "max_features": self.max_features,
        }
        all_targets, all_weights = (np.concatenate([rows[i] for rows in parts]) for i in (1, 2))
        return Booster(
            bins,
            Rules(monotonic[bins.feature], sets),
            settings,
            (loss, quantile, self.do_early_stopping_ and self.scoring == "loss"),
            (all_targets, all_weights, scores),
            len(X),
        )

    def _boost(self, training: Rows, held: Rows | None, is_warm: bool) -> None:
        parts = [training] if held is None else [training, held]
        booster = self._booster(parts, is_warm)
        n_scores, n_done = self.n_trees_per_iteration_, self.n_iter_ if is_warm else 0
        kept = [self._trees.part()] if is_warm else []
        grown: list[GrownTree] = []

        def assemble() -> None:
            all_parts = kept + ([as_part(grown)] if grown else [])
            if all_parts:
                self._trees = Trees(self.n_features_in_, 1, self._level_counts(), all_parts)
            else:
                self.__dict__.pop("_trees", None)
            self._predictor = Derived()

        histories: list[list[float]] = [[], []]
        if is_warm and self.do_early_stopping_:  # the last scores are about to be taken again
            histories = [self.train_score_[:-1].tolist(), self.validation_score_[:-1].tolist()]
        judge = self._judge(booster, parts) if self.do_early_stopping_ else None
        watched = histories[len(parts) - 1]

        progress = Progress("Boosting", self.max_iter - n_done, self.verbose)

        def rounds() -> None:
            seeds = np.empty((0, n_scores), np.uint64)
            for done in range(n_done, self.max_iter + 1):
                self.n_iter_ = done
                if judge is not None:
                    for history, score in zip(histories, judge(), strict=False):
                        history.append(score)
                if done == self.max_iter or (done > n_done and self._has_stalled(watched)):
                    break
                if done >= len(seeds):
                    seeds = random_streams(self._seed, (2 * done + 64) * n_scores).reshape(
                        -1, n_scores
                    )
                grown.extend(booster.add_round(seeds[done]))
                progress.advance(status=f"score {watched[-1]:.5g}" if watched else "")

        self._assemble_trees = assemble
        with progress:
            booster.run(rounds)
        del self._assemble_trees
        self.__dict__.pop("_known_scores", None)
        assemble()
        self.train_score_, self.validation_score_ = map(np.array, histories)

    def _judge(self, booster: Booster, parts: list[Rows]) -> Any:
        """A function that gives the current score on the training rows, and on any held out."""
        if self.scoring == "loss":
            factor = -2 if getattr(self, "loss", None) == "absolute_error" else -1
            return lambda: [factor * booster.mean_loss(bool(i)) for i in range(len(parts))]
        scorer, n_training = check_scoring(self, self.scoring), len(parts[0].X)
        places = [np.arange(n_training), np.arange(n_training, booster.objective.scores.shape[1])]
        if n_training > _SCORED_ROWS:
            random = np.random.default_rng(self._seed)
            places[0] = np.sort(random.choice(n_training, _SCORED_ROWS, replace=False))
            parts = [parts[0].take(places[0]), *parts[1:]]

        def score(rows: Rows, own: np.ndarray) -> float:
            self._known_scores = rows.X, booster.objective.scores[:, own].T.copy()
            options = {} if (rows.weights == 1).all() else {"sample_weight": rows.weights}
            return scorer(self, rows.X, self._labels_of(rows.targets), **options)

        return lambda: list(map(score, parts, places))

    def _has_stalled(self, scores: list[float]) -> bool:
        """Whether none of the last `n_iter_no_change` scores beats the one before them."""
        if len(scores) <= self.n_iter_no_change:
            return False
        # A regression loss has the units of the target, so for tiny ones `tol` shrinks alike.
        has_units = not is_classifier(self) and str(self.scoring).startswith(("loss", "neg_"))
        scale = min(1.0, abs(scores[0])) if has_units else 1.0
        bar = scores[-self.n_iter_no_change - 1] + self.tol * scale
        return not any(score > bar for score in scores[-self.n_iter_no_change :])

    def _packed(self) -> Predictor:
        def pack() -> Predictor:
            sizes, _, values = self._trees.leaf_entries()
            n_scores, counts = len(self._baseline), self._trees.node_counts // 2 + 1
            slots = np.repeat(np.arange(len(counts)) % n_scores, counts)
            return Predictor(self._trees, (sizes, slots, values), n_scores)

        return self._predictor.get(pack)

    def _scores_of(self, X: np.ndarray) -> np.ndarray:
        scores = np.empty((len(X), len(self._baseline)))
        scores[:] = self._baseline
        return self._packed().sums(X, out=scores) if hasattr(self, "_trees") else scores

    def _scores(self, X: Any) -> np.ndarray:
        """The raw scores, of shape (n_samples, n_trees_per_iteration_)."""
        if "_known_scores" in self.__dict__:  # a scorer is asking, in the middle of `fit`
            if X is self._known_scores[0]:
                return self._known_scores[1]
            self._assemble_trees()
            if isinstance(X, np.ndarray) and X.shape[1:] == self._known_scores[0].shape[1:]:
                return self._scores_of(np.ascontiguousarray(X, np.float64))  # of our codes
        else:
            self._require_fitted("_trees")
        return self._scores_of(self._read(X))

    def _staged_scores(self, X: Any) -> Iterator[np.ndarray]:
        self._require_fitted("_trees")
        X, n_scores = self._read(X), len(self._baseline)
        scores = np.tile(self._baseline, (len(X), 1))
        for first in range(0, len(self._trees), n_scores):
            yield self._packed().sums(X, None, range(first, first + n_scores), scores).copy()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_state(self) -> None:
        self._check_table_state(self._trees)
        expect_array("baseline", self._baseline, np.float64, (self.n_trees_per_iteration_,))
        n_trees = self.n_iter_ * len(self._baseline)
        expect(len(self._trees) == n_trees and self._trees.n_slots == 1, "the trees do not fit")
        expect(isinstance(self._predictor, Derived), "a derived value is stored")
        expect(self._link in range(objectives.MULTICLASS + 1), "the loss is unknown")
