"""Forests on a cluster: groups of trees, each grown on one worker from a sample of all rows."""

import math
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import clone, is_classifier

from briskit._runtime.random import check_random_state
from briskit.distributed._client import on_worker, results
from briskit.distributed._partitions import Block, Partitions

SAMPLE_CELLS = 2**25  # rows times columns, for one group of trees


def _cells(block: Block) -> int:
    return block.X.size


def _sample(block: Block, share: float, seed: int, keep_classes: bool) -> Block:
    X, y = block.X, np.asarray(block.y)
    chosen = np.random.default_rng([seed, len(y)]).random(len(y)) < share
    if keep_classes:  # every tree must know every class
        chosen[~pd.DataFrame(y).duplicated()] = True
    return Block(getattr(X, "iloc", X)[np.flatnonzero(chosen)], y[chosen])


def _grow(forest: Any, pieces: list[Any]) -> Any:
    Xs, ys = zip(*(piece.content for piece in pieces), strict=True)
    stack: Any = (
        pd.concat
        if isinstance(Xs[0], pd.DataFrame)
        else sp.vstack
        if sp.issparse(Xs[0])
        else np.vstack
    )
    return on_worker(forest.fit, stack(Xs), np.concatenate(ys))


def fit_forest(forest: Any, blocks: Partitions) -> None:
    if forest.oob_score or forest.warm_start:
        raise ValueError("oob_score and warm_start are not available on a cluster.")
    client, share = blocks.client, min(1, SAMPLE_CELLS / sum(blocks.map(_cells)))
    n_groups = min(forest.n_estimators, max(sum(client.nthreads().values()), math.ceil(1 / share)))
    seeds = check_random_state(forest.random_state).randint(2**31, size=n_groups).tolist()
    groups = []
    for trees, seed in zip(
        np.array_split(range(forest.n_estimators), n_groups), seeds, strict=True
    ):
        pieces = (
            blocks if share == 1 else blocks.derive(_sample, share, seed, is_classifier(forest))
        )
        group = clone(forest).set_params(n_estimators=len(trees), random_state=seed)
        groups.append(client.submit(_grow, group, pieces.futures, pure=False))
    grown = results(groups)
    grown[0].estimators_ = [tree for group in grown for tree in group.estimators_]
    vars(forest).update(vars(grown[0].set_params(**forest.get_params())))
