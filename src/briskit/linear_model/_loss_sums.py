"""A linear classifier's loss, gradient and Hessian, as statistics that add up over rows.

Coefficients have shape (n_scores, n_columns + 1). They act on [X - shift, 1], so the last one is
the score at `shift`, and an offset in X costs no digits.
"""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from briskit._engines.gram import cross_products, slab, slab_slices
from briskit._engines.losses import SOFTMAX, sum_losses, sum_softmax_losses
from briskit._engines.products import TINY, combine_rows, gram_product, project
from briskit._engines.rows import Rows
from briskit._runtime.threads import map_chunks


class Model(NamedTuple):
    """What the sums are of. Under a two-class loss, class code 1 is the positive class."""

    loss: int
    epsilon: float
    shift: np.ndarray
    precision: Any  # of the products with a dense X


@dataclass
class LossSums:
    loss: float
    gradient: np.ndarray
    curvature: np.ndarray  # of each score, summed over the rows

    def __add__(self, other: "LossSums") -> "LossSums":
        return LossSums(
            self.loss + other.loss, self.gradient + other.gradient, self.curvature + other.curvature
        )


class RowTerms(NamedTuple):
    """The loss at some coefficients, with its weighted derivatives for each row and score."""

    model: Model
    coef: np.ndarray
    scores: np.ndarray
    loss: float
    slopes: np.ndarray
    curvatures: np.ndarray  # for the softmax, weight times probability
    probabilities: np.ndarray | None  # only for the softmax


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    return a is b or np.array_equal(a, b)


def _scores(rows: Rows, model: Model, coef: np.ndarray) -> np.ndarray:
    return project(rows.X, coef[:, :-1], coef[:, -1], model.shift, model.precision)


def row_terms(rows: Rows, model: Model, coef: np.ndarray) -> RowTerms:
    """The terms at `coef`. The latest are kept, since a Newton step asks for them many times."""
    known = rows.memo.get("terms")
    if known and known.model[:2] == model[:2] and _same(known.coef, coef):
        return known
    return _terms_of_scores(rows, model, coef, _scores(rows, model, coef))


def loss_along(
    rows: Rows, model: Model, start: np.ndarray, step: np.ndarray, coef: np.ndarray, length: float
) -> np.ndarray:
    """The loss at ``coef = start + length * step``, and its derivative with respect to `length`.

    Scores are linear in `length`, so X is read once for a whole line search.
    """
    line = rows.memo.get("line")
    if not (line and _same(line[0], start) and _same(line[1], step)):
        line = start, step, row_terms(rows, model, start).scores, _scores(rows, model, step)
        rows.memo["line"] = line
    scores = length * line[3]
    scores += line[2]
    terms = _terms_of_scores(rows, model, coef, scores)
    return np.array([terms.loss, np.vdot(terms.slopes, line[3])])


def _terms_of_scores(rows: Rows, model: Model, coef: np.ndarray, scores: np.ndarray) -> RowTerms:
    weights, slopes = rows.weights_or_ones, np.empty_like(scores)
    add_up: Any
    if model.loss == SOFTMAX:
        probabilities = np.empty_like(scores)
        arrays, add_up = (scores, rows.y, weights, probabilities, slopes), sum_softmax_losses
        leading: tuple = ()
    else:
        if "signs" not in rows.memo:
            rows.memo["signs"] = 2.0 * (rows.y == 1) - 1
        probabilities, curvatures = None, np.empty_like(scores)
        arrays = scores.ravel(), rows.memo["signs"], weights, slopes.ravel(), curvatures.ravel()
        add_up, leading = sum_losses, (model.loss, model.epsilon)

    def sum_part(start: int, stop: int) -> float:
        return add_up(*leading, *(array[start:stop] for array in arrays))

    loss = sum(map_chunks(sum_part, rows.n_rows, 4 * len(coef)))
    if probabilities is not None:
        curvatures = probabilities if rows.weights is None else probabilities * weights[:, None]
    rows.memo["terms"] = RowTerms(model, coef, scores, loss, slopes, curvatures, probabilities)
    return rows.memo["terms"]


def loss_sums(rows: Rows, model: Model, coef: np.ndarray) -> LossSums:
    terms = row_terms(rows, model, coef)
    gradient = combine_rows(rows.X, terms.slopes, model.shift, model.precision)
    if terms.probabilities is None:
        return LossSums(terms.loss, gradient, terms.curvatures.sum(keepdims=True)[0])
    curvature = np.einsum("ik,ik->k", terms.curvatures, 1 - terms.probabilities)
    return LossSums(terms.loss, gradient, curvature)


def hessian_product(rows: Rows, model: Model, coef: np.ndarray, vector: np.ndarray) -> np.ndarray:
    terms = row_terms(rows, model, coef)
    return gram_product(
        rows.X, vector, model.shift, terms.curvatures, terms.probabilities, model.precision
    )


def hessian(rows: Rows, model: Model, coef: np.ndarray, columns: np.ndarray | None) -> np.ndarray:
    """The Hessian for `columns` (None for all) and the intercept, one score after another."""
    terms, nothing = row_terms(rows, model, coef), np.empty((rows.n_rows, 0))
    X, shift = rows.X, model.shift
    if columns is not None:
        X, shift = X[:, columns], shift[columns]
    if terms.probabilities is None:
        return cross_products(X, nothing, terms.curvatures[:, 0], shift)
    # Between two classes the Hessian is -X' diag(p_k p_l) X.
    n_scores, width = len(coef), len(shift) + 1
    size = n_scores * width
    products = np.zeros((size, size))
    blocks, same = products.reshape(n_scores, width, n_scores, width), np.arange(n_scores)
    if width > 2 * n_scores and rows.n_rows * width > TINY:
        for k, other in itertools.combinations(range(n_scores), 2):
            weights = terms.curvatures[:, k] * terms.probabilities[:, other]
            blocks[k, :, other] = blocks[other, :, k] = -cross_products(X, nothing, weights, shift)
    else:  # all pairs at once, as a Gram matrix of the rows p (x) x
        for part in slab_slices(rows.n_rows, size, 2**20):
            dense = slab(X, nothing, rows.weights, shift, part)
            spread = np.einsum("ik,ij->ikj", terms.probabilities[part], dense).reshape(-1, size)
            products -= cross_products(spread, nothing[part], None, np.zeros(size))[:-1, :-1]
    # Adding one vector to every class's coefficients changes nothing, which gives the rest.
    blocks[same, :, same] = 0
    blocks[same, :, same] = -blocks.sum(axis=2)
    return products


def sampled_hessian(rows: Rows, model: Model, coef: np.ndarray, k: int, n_rows: int) -> np.ndarray:
    """Score k's block of the Hessian, estimated from a few rows for each column.

    Rows are taken at even steps of their summed curvature. Most are classified with confidence
    and have almost none. `n_rows` counts the rows of all partitions.
    """
    terms = row_terms(rows, model, coef)
    curvatures = terms.curvatures[:, k]
    if terms.probabilities is not None:
        curvatures = curvatures * (1 - terms.probabilities[:, k])
    running = curvatures.cumsum()
    stride = running[-1] / ((8 * rows.n_columns + 500) * rows.n_rows / n_rows) or 1.0
    chosen = np.flatnonzero(np.diff(np.floor(running / stride + 0.5), prepend=0))
    weights, nothing = np.maximum(curvatures[chosen], stride), np.empty((len(chosen), 0))
    return cross_products(rows.X[chosen], nothing, weights, model.shift, model.precision)


def plain_gram(rows: Rows, model: Model) -> np.ndarray:
    """The weighted Gram matrix of [X - shift, 1]."""
    nothing = np.empty((rows.n_rows, 0))
    return cross_products(rows.X, nothing, rows.weights, model.shift, model.precision)


def class_totals(rows: Rows, n_classes: int) -> np.ndarray:
    return np.bincount(rows.y, rows.weights, n_classes).astype(np.float64)
