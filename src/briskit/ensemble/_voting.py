"""A vote among different classifiers."""

from typing import Any, Self

import numpy as np
from scipy.special import betainc
from sklearn import get_config
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from briskit._runtime import parameters as rules
from briskit._runtime.estimator import Estimator
from briskit._runtime.inputs import check_labels, check_weights, encode_labels
from briskit._runtime.state import expect, expect_array
from briskit._runtime.threads import checkpoint
from briskit.ensemble._members import class_positions


def majority_error(n_voters: int, error: Any) -> Any:
    """The chance that at least half of some independent voters are wrong.

    That is ``sum(comb(n, k) * error**k * (1 - error)**(n - k))`` over k from ``ceil(n / 2)`` to n,
    so a tie counts as wrong.

    Parameters
    ----------
    n_voters : int
    error : float or array-like
        Each voter's chance to be wrong; an array gives a result for each element.
    """
    rules.check_parameters("majority_error", {"n_voters": rules.integer(1)}, {"n_voters": n_voters})
    errors = np.asarray(error, np.float64)
    if not ((errors >= 0) & (errors <= 1)).all():
        raise ValueError(f"error must lie between 0 and 1. Got {error!r} instead.")
    needed = (n_voters + 1) // 2
    return betainc(needed, n_voters - needed + 1, errors)


def _all_give_probabilities(vote: Any) -> bool:
    members = getattr(vote, "classifiers_", vote.classifiers)
    return all(hasattr(member, "predict_proba") for member in members)


class MajorityVoteClassifier(ClassifierMixin, MetaEstimatorMixin, Estimator):
    """Predict the class with the most weighted votes, or the highest mean probability.

    Members are named as in `make_pipeline`: by their class in lower case, with -1, -2, ... for
    repeats. So a search can set ``"decisiontreeclassifier__max_depth"`` or
    ``"pipeline-1__logisticregression__C"``.

    Parameters
    ----------
    classifiers : list of classifiers
    vote : {"classlabel", "probability"}, default="classlabel"
        Count the members' predictions, or average their probabilities. A tie goes to the first
        class. `predict_proba` is the average either way.
    weights : array-like of shape (n_classifiers,), default=None
        The weight of each member.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    classifiers_ : list of fitted classifiers
    named_classifiers_ : dict
        The same by name.
    n_features_in_, feature_names_in_
        Those of the first member that has them.
    """

    _rules = {
        "classifiers": rules.Rule(
            "a non-empty list of classifiers",
            lambda value: (
                isinstance(value, list | tuple)
                and len(value) > 0
                and all(map(rules.has_methods("fit", "predict").accepts, value))
            ),
        ),
        "vote": rules.one_of("classlabel", "probability"),
        "weights": rules.ARRAY_LIKE | rules.NONE,
    }

    def __init__(self, classifiers: Any, vote: str = "classlabel", weights: Any = None) -> None:
        self.classifiers = classifiers
        self.vote = vote
        self.weights = weights

    @property
    def named_classifiers(self) -> dict[str, Any]:
        """The unfitted members by name."""
        is_sound = self._rules["classifiers"].accepts(self.classifiers)
        return dict(make_pipeline(*self.classifiers).steps) if is_sound else {}

    @property
    def named_classifiers_(self) -> dict[str, Any]:
        self._require_fitted("classifiers_")
        return dict(make_pipeline(*self.classifiers_).steps)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; with `deep`, also each member and its own, under its name."""
        parameters = super().get_params(deep=False)
        for name, member in self.named_classifiers.items() if deep else ():
            parameters[name] = member
            parameters |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters. A member's name replaces the member."""
        self.classifiers = parameters.pop("classifiers", self.classifiers)
        members = self.named_classifiers
        if members.keys() & parameters.keys():
            members = {name: parameters.pop(name, member) for name, member in members.items()}
            self.classifiers = list(members.values())
        for key in list(parameters):  # by the names from before, which a replacement may change
            name, _, inner = key.partition("__")
            if name in members:
                members[name].set_params(**{inner: parameters.pop(key)})
        return super().set_params(**parameters)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a copy of each member. X goes to them as it is."""
        self._check_parameters()
        n_members = len(self.classifiers)
        weights = np.ones(n_members) if self.weights is None else np.array(self.weights, float)
        if weights.shape != (n_members,):
            raise ValueError(
                f"There must be a weight for each classifier; got {weights.size} weights "
                f"and {n_members} classifiers."
            )
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise ValueError("weights must be finite, not negative, and not all zero.")
        if self.vote == "probability":
            for name, member in self.named_classifiers.items():
                if not hasattr(member, "predict_proba"):
                    raise ValueError(f"vote='probability' needs predict_proba, which {name} lacks.")
        labels = check_labels(self, y, len(np.atleast_1d(np.asarray(y))))
        members = []
        for classifier in self.classifiers:
            checkpoint()
            members.append(member := clone(classifier))
            name = "sample_weight"
            if hasattr(member, "steps") and not get_config()["enable_metadata_routing"]:
                name = f"{member.steps[-1][0]}__{name}"
            weighted = (
                {} if sample_weight is None else {name: check_weights(sample_weight, len(labels))}
            )
            member.fit(X, labels, **weighted)
        self.classes_, self.classifiers_, self._weights = encode_labels(labels)[0], members, weights
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
            if known := [getattr(member, name) for member in members if hasattr(member, name)]:
                setattr(self, name, known[0])
        return self

    @available_if(_all_give_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """The weighted mean of the members' probabilities."""
        self._require_fitted("classifiers_")
        shares: Any = 0
        for weight, member in zip(self._weights, self.classifiers_, strict=True):
            own = member.predict_proba(X)
            placed = np.zeros((len(own), len(self.classes_)))  # a member may lack a class
            placed[:, class_positions(self.classes_, member.classes_)] = own
            shares = shares + weight * placed
        return shares / self._weights.sum()

    def predict(self, X: Any) -> np.ndarray:
        """The winner of the vote for each row."""
        self._require_fitted("classifiers_")
        if self.vote == "probability":
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        ballots = [
            class_positions(self.classes_, member.predict(X)) for member in self.classifiers_
        ]
        votes = np.zeros((len(ballots[0]), len(self.classes_)))
        for weight, ballot in zip(self._weights, ballots, strict=True):
            votes[np.arange(len(votes)), ballot] += weight
        is_top = votes >= votes.max(axis=1, keepdims=True) * (1 - 1e-12)  # 0.1 + 0.2 ties with 0.3
        return self.classes_[is_top.argmax(axis=1)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        theirs = [get_tags(member).input_tags for member in self.named_classifiers.values()]
        tags.input_tags.sparse = all(each.sparse for each in theirs)
        tags.input_tags.allow_nan = all(each.allow_nan for each in theirs)
        return tags

    def _check_state(self) -> None:
        expect(len(self.classifiers_) > 0, "the vote has no members")
        expect_array("weights", self._weights, np.float64, (len(self.classifiers_),))
