import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import digamma, softmax
from sklearn import decomposition
from sklearn.utils.estimator_checks import parametrize_with_checks

from briskit.decomposition import LatentDirichletAllocation
from briskit.decomposition._topic_kernels import digamma_in_place
from tests.support import reloaded, threads


def planted(n_documents=60, n_words=90):
    """Documents that each draw mostly from one third of the words; the last is empty."""
    themes = np.arange(n_documents) % 3
    rates = np.where(np.arange(n_words) * 3 // n_words == themes[:, None], 1.5, 0.05)
    counts = np.random.default_rng(0).poisson(rates)
    counts[-1] = 0
    return sp.csr_array(counts), themes


@parametrize_with_checks([LatentDirichletAllocation(3, max_iter=3)])
def test_the_contract(estimator, check):
    check(estimator)


def test_digamma():
    x = np.geomspace(1e-30, 1e60, 2001)
    values = x.copy()
    digamma_in_place(values)
    assert_allclose(values, digamma(x), rtol=1e-12, atol=1e-11)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_components": 19, "doc_topic_prior": 0.5, "topic_word_prior": 0.3},
        {"learning_method": "online", "batch_size": 25},
        {"max_doc_update_iter": 0},
        {"doc_topic_prior": 0.005, "topic_word_prior": 0.5},  # most topics fade from a document
        {"n_components": 3, "evaluate_every": 1, "perp_tol": 2.0, "max_iter": 20},
    ],
)
def test_a_seed_gives_scikit_learns_fit(options):
    X, _ = planted()
    options = {"max_iter": 3, "random_state": 0, "total_samples": 500} | options
    ours = LatentDirichletAllocation(**options).fit(X).partial_fit(X[:30])
    theirs = decomposition.LatentDirichletAllocation(**options).fit(X).partial_fit(X[:30])
    for name in ("components_", "exp_dirichlet_component_", "bound_", "n_iter_", "n_batch_iter_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-4, atol=1e-9)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-5)
    assert_allclose(ours.score(X), theirs.score(X), rtol=1e-7)
    assert_allclose(ours.perplexity(X, True), theirs.perplexity(X, True), rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_no_word_is_lost_to_underflow(dtype):
    X = sp.hstack([planted()[0], sp.csr_array((60, 1))], format="csr", dtype=dtype)
    model = LatentDirichletAllocation(3, topic_word_prior=1e-4, random_state=0).fit(X)
    document = np.r_[X[[0]].toarray()[0, :-1], 5.0]  # five of a word that no topic has
    gamma, logs = np.ones(3), digamma(model.components_.astype(float))
    logs -= digamma(model.components_.sum(axis=1, dtype=float))[:, None]
    for _ in range(100):
        gamma = 1 / 3 + softmax(digamma(gamma)[:, None] + logs, axis=0) @ document
    result = model.transform([document], normalize=False)
    assert result.dtype == dtype
    assert_allclose(result[0], gamma, atol=1e-2)
    assert_allclose(result.sum(), 1 + document.sum(), rtol=1e-6)


def test_a_faint_topic_still_gets_the_words_that_only_it_has():
    model = LatentDirichletAllocation(2, doc_topic_prior=1e-3, max_iter=0).fit([[1.0, 1.0]])
    model.components_ = np.array([[100, 1e-3], [1e-3, 100]])
    assert_allclose(model.transform([[50, 0.004]], normalize=False), [[50.001, 0.005]])


def test_topics_are_recovered_with_their_words_and_documents():
    X, themes = planted()
    model = LatentDirichletAllocation(3, max_iter=20, random_state=0).fit(X)
    found = np.array(model.top_words(range(90), n=20)) // 30
    assert sorted(found[:, 0]) == [0, 1, 2] and (found == found[:, :1]).all()
    assert (themes[model.top_documents(X, n=8)] == found[:, :1]).all()
    assert_allclose(model.transform(X)[-1], 1 / 3)
    with pytest.raises(ValueError, match="2 words for 90"):
        model.top_words(["a", "b"])


@pytest.mark.parametrize("method", ["batch", "online"])
def test_the_seed_fixes_the_bits_for_any_thread_count(method):
    X, results = planted(2000, 300)[0], []
    for count in (1, 3):
        with threads(count):
            model = LatentDirichletAllocation(learning_method=method, max_iter=2, random_state=0)
            results.append(model.fit_transform(X))
    assert_array_equal(*results)
    assert_array_equal(model.transform(X[5:6].toarray()), results[0][5:6])


def test_a_saved_model_goes_on_learning():
    X, _ = planted()
    model = LatentDirichletAllocation(3, random_state=0).partial_fit(X)
    copy = reloaded(model)
    assert_array_equal(copy.partial_fit(X).transform(X), model.partial_fit(X).transform(X))
    model.components_ = model.components_[:, 1:]
    with pytest.raises(ValueError, match="components_ has shape"):
        reloaded(model)
    with pytest.raises(ValueError, match="the topics 89"):
        model.transform(X)


def test_degenerate_input():
    model = LatentDirichletAllocation(4, random_state=0)
    assert_allclose(model.fit_transform(np.zeros((3, 5))), 0.25)
    assert model.bound_ == np.inf
    tiny = LatentDirichletAllocation(300, max_iter=2, random_state=0)
    assert_allclose(tiny.fit_transform(planted()[0] * 1e-9).sum(axis=1), 1)
    with pytest.raises(ValueError, match="Negative values"):
        model.fit([[1.0, -1.0]])
    with pytest.raises(ValueError, match="doc_topic_prior"):
        model.set_params(doc_topic_prior=0).fit([[1.0]])
