import pickle

import numpy as np
from numpy.testing import assert_array_equal
from scipy.stats import chisquare

from briskit._runtime.compile import kernel
from briskit._runtime.random import check_random_state, random_bits, random_streams, shuffle


@kernel
def first_bits(stream):
    return random_bits(stream)


@kernel
def shuffle_rows(stream, rows):
    for row in range(len(rows)):
        shuffle(stream, rows[row])


def test_matches_the_published_generator():
    assert first_bits(np.zeros(1, np.uint64)) == 0xE220A8397B1DCDAF


def test_every_permutation_is_as_likely():
    rows = np.tile(np.arange(4), (24_000, 1))
    shuffle_rows(random_streams(0, 1)[0], rows)
    counts = np.unique(rows, axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert chisquare(counts).pvalue > 0.001


def test_more_streams_extend_fewer():
    assert_array_equal(random_streams(3, 10)[:4], random_streams(3, 4))
    assert len(np.unique(random_streams(np.random.RandomState(3), 10))) == 10


def test_a_seed_gives_numpys_own_numbers():
    for seed in 0, np.int16(7), 2**32 - 1:
        ours, theirs = check_random_state(seed), np.random.RandomState(seed)
        assert_array_equal(ours.normal(size=701), theirs.normal(size=701))
        assert pickle.loads(pickle.dumps(ours)).normal() == theirs.normal()
