import io
import pickle
import re
import sys
import tracemalloc
import unicodedata
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import text as theirs
from sklearn.utils.estimator_checks import parametrize_with_checks

from briskit.feature_extraction import _analyzer, _matrix
from briskit.feature_extraction import text as ours
from briskit.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from briskit.linear_model import SGDClassifier
from tests.support import reloaded, threads

VECTORIZERS = [CountVectorizer, TfidfVectorizer, HashingVectorizer]
SUN = [
    "The sun is shining",
    "The weather is sweet",
    "The sun is shining, the weather is sweet, and one and one is two",
]
PIECES = [
    *"ab_9 \t\n\0,'ßΣİéǅ中あ한٣²ﬁ😀\u00a0\u2003\x1c\u0301\u093f",
    "  ",
    "the ",
    "is ",
    "long" * 3,
]
DOCUMENTS = st.lists(
    st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=40).map("".join),
    min_size=1,
    max_size=6,
)
SIZES = st.tuples(st.integers(1, 4), st.integers(1, 3) | st.just(11)).map(sorted).map(tuple)
ANALYSIS = st.fixed_dictionaries(
    {
        "lowercase": st.booleans(),
        "strip_accents": st.sampled_from([None, "ascii", "unicode"]),
        "ngram_range": st.just((1, 1)) | SIZES,
        "binary": st.booleans(),
    }
)
UNITS = st.sampled_from(
    [
        {},
        {},
        {"stop_words": "english"},
        {"analyzer": "char"},
        {"analyzer": "char_wb"},
        {"token_pattern": r"[^ ]*", "stop_words": ["the", ""]},
        {"preprocessor": str.upper},
    ]
)
seeded = settings(max_examples=200, derandomize=True, deadline=None, database=None)


def words_with_marks(text):
    """The default pattern, applied as if each mark that follows a word's character were one."""
    shape = ""
    for character in text:
        attached = unicodedata.category(character)[0] == "M" and shape.endswith("w")
        shape += "w" if attached or re.match(r"\w", character) else " "
    return [text[slice(*word.span())] for word in re.finditer("ww+", shape)]


def reference(name, options):
    if options.keys() & {"analyzer", "token_pattern"}:
        return getattr(theirs, name)(**options)
    return getattr(theirs, name)(tokenizer=words_with_marks, token_pattern=None, **options)


def assert_same(actual, expected):
    assert (type(actual), actual.shape, actual.dtype) == (
        type(expected),
        expected.shape,
        expected.dtype,
    )
    actual.check_format(full_check=True)
    expected.sort_indices()
    assert_array_equal(actual.indptr, expected.indptr)
    assert_array_equal(actual.indices, expected.indices)
    assert_allclose(actual.data, expected.data, rtol=1e-6 if actual.dtype == np.float32 else 1e-12)


def corpus(n_documents, n_words=30_000):
    """Words of many lengths and with long common beginnings, in Zipf's proportions."""
    random = np.random.default_rng(0)
    words = np.array([f"{'wörd' * (i % 6)}{i:02x}" for i in range(n_words)], object)
    lengths = random.integers(0, 80, n_documents)
    return [" ".join(words[random.zipf(1.1, n) % n_words]) for n in lengths]


@parametrize_with_checks([TfidfTransformer()])
def test_the_contract(estimator, check):
    check(estimator)


@seeded
@given(DOCUMENTS, DOCUMENTS, ANALYSIS, UNITS, st.sampled_from(["Count", "Tfidf"]), st.data())
def test_vocabularies_and_matrices_are_scikit_learns(seen, unseen, analysis, units, kind, data):
    limits = [{}, {}, {"min_df": 2}, {"max_df": 0.7}, {"max_features": 5}]
    options = analysis | units | data.draw(st.sampled_from(limits))
    name = f"{kind}Vectorizer"
    actual, expected = getattr(ours, name)(**options), reference(name, options)
    try:
        matrix = expected.fit_transform(seen)
    except ValueError:
        with pytest.raises(ValueError, match=r"empty vocabulary|no terms remain|max_df"):
            actual.fit(seen)
        return
    assert_same(actual.fit_transform(seen), matrix)
    assert actual.vocabulary_ == expected.vocabulary_
    assert_same(actual.transform(unseen + seen), expected.transform(unseen + seen))
    assert actual.build_analyzer()(seen[0]) == expected.build_analyzer()(seen[0])


@seeded
@given(DOCUMENTS, ANALYSIS, UNITS, st.sampled_from([1, 7, 64, 2**20, 2**31 - 2]), st.data())
def test_hashes_are_scikit_learns(documents, analysis, units, n_features, data):
    options = analysis | units | {"n_features": n_features}
    options["norm"] = data.draw(st.sampled_from(["l2", "l1", None]))
    options["alternate_sign"] = data.draw(st.booleans())
    options["dtype"] = data.draw(st.sampled_from([np.float64, np.float32, np.int32]))
    expected = reference("HashingVectorizer", options).transform(documents)
    assert_same(HashingVectorizer(**options).transform(documents), expected)


def test_every_character_but_the_marks_is_cut_as_in_scikit_learn():
    codes = [*range(0x3400), *range(0x3400, sys.maxunicode + 1, 997)]
    text = " ".join(f"a{chr(c)}" for c in codes if unicodedata.category(chr(c))[0] != "M")
    assert CountVectorizer().build_tokenizer()(text) == theirs.CountVectorizer().build_tokenizer()(
        text
    )


def test_combining_marks_stay_in_their_word():
    words = ["किताब", "है", "மரங்கள்", "مَدْرَسَة", "cafe\u0301"]
    assert sorted(CountVectorizer().fit([" \u0301".join(words)]).vocabulary_) == sorted(words)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("CountVectorizer", {"ngram_range": (1, 2)}),
        ("CountVectorizer", {"analyzer": str.split, "min_df": 2}),
        ("TfidfVectorizer", {"max_features": 3000, "dtype": np.float32, "sublinear_tf": True}),
        ("HashingVectorizer", {"ngram_range": (1, 2)}),
    ],
)
def test_many_batches_on_any_number_of_threads(name, options):
    documents = corpus(2500) + ["aa"] * 5000
    expected = getattr(theirs, name)(**options)
    matrix, results = expected.fit_transform(documents), []
    for count in (1, 3):
        with threads(count), mock.patch.object(_analyzer, "_BATCH_TERMS", 1000):
            model = getattr(ours, name)(**options)
            results.append(model.fit_transform(iter(documents)))
        assert_same(results[-1], matrix)
        assert_same(model.transform(documents), matrix)
        assert getattr(model, "vocabulary_", None) == getattr(expected, "vocabulary_", None)
    assert_array_equal(results[0].data, results[1].data)


def test_a_vocabulary_that_outgrows_its_table_many_times():
    words = [f"{i:x}{'_' * (1 + i % 17)}" for i in range(300_000)]
    model = CountVectorizer()
    assert (model.fit_transform([" ".join(words[i::60] * 2) for i in range(60)]).sum(0) == 2).all()
    assert list(model.vocabulary_) == sorted(words)


def test_a_count_too_large_for_one_sort_key():
    model, n = CountVectorizer(analyzer="char", max_df=1), _matrix.MAX_WEIGHT + 5
    assert model.fit_transform(["a" * n + "b", "c"]).toarray().tolist() == [[n, 1, 0], [0, 0, 1]]
    with pytest.raises(ValueError, match="300 does not fit"):
        model.set_params(dtype=np.uint8).fit(["a" * 300])


def test_the_textbook_weights():
    row = TfidfVectorizer().fit_transform(SUN).toarray()[2]
    assert_allclose(row, [0.50, 0.45, 0.50, 0.19, 0.19, 0.19, 0.30, 0.25, 0.19], atol=0.005)


@pytest.mark.parametrize("norm", ["l1", "l2", None])
@pytest.mark.parametrize("option", ["use_idf", "smooth_idf", "sublinear_tf"])
def test_the_transformer(norm, option):
    counts = np.random.default_rng(0).poisson(0.7, (30, 8)).astype(float)
    options = {"norm": norm, option: option == "sublinear_tf"}
    expected = theirs.TfidfTransformer(**options).fit_transform(counts)
    stored_zeros = sp.csr_array(counts + 1)
    stored_zeros.data -= 1
    for X in (counts, sp.csc_array(counts), stored_zeros):
        model = TfidfTransformer(**options)
        assert_allclose(model.fit_transform(X).toarray(), expected.toarray())
        assert_allclose(reloaded(model).transform(X).toarray(), expected.toarray())
    assert_array_equal(stored_zeros.toarray(), counts)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_do_not_change_normalised_weights(unit):
    counts = np.array([[1.0, 2, 0], [0, 3, 4]])
    model = TfidfTransformer().fit(counts)
    assert_allclose(model.transform(counts * unit).toarray(), model.transform(counts).toarray())


def test_weights_that_are_undefined_are_refused():
    with pytest.raises(ValueError, match="negative count"):
        TfidfTransformer(sublinear_tf=True).fit_transform([[-2.0, 1.0]])
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        model = TfidfTransformer(smooth_idf=False).fit([[0.0, 1.0]])
    with pytest.raises(ValueError, match="no fitted document"):
        model.transform([[1.0, 1.0]])


def test_terms_of_the_users_own_may_be_any_objects():
    documents = [[(2, 1), (1, 5), (2, 1)], [], [(1, 5)]]
    model = CountVectorizer(analyzer=iter).fit(documents)
    assert model.get_feature_names_out().tolist() == [(1, 5), (2, 1)]
    assert model.transform([*documents, [7]]).toarray().tolist() == [[1, 2], [0, 0], [1, 0], [0, 0]]
    with pytest.raises(TypeError, match="must be strings"):
        HashingVectorizer(analyzer=iter).transform(documents)
    raw = [[b"\xff\0", "é"]]
    assert_same(*(kind.HashingVectorizer(analyzer=iter).transform(raw) for kind in (ours, theirs)))


@pytest.mark.parametrize("hook", ["build_analyzer", "build_tokenizer", "build_preprocessor"])
def test_a_subclass_may_replace_a_step(hook):
    def subclass(base):
        def build(self):
            step = getattr(base, hook)(self)
            return lambda text: step(text)[1:]

        return type("Custom", (base,), {hook: build})(ngram_range=(1, 2))

    assert_same(*(subclass(kind.CountVectorizer).fit_transform(SUN) for kind in (ours, theirs)))


def test_a_vocabulary_that_is_given_or_replaced():
    model = CountVectorizer(vocabulary={"sun": 1, "is": 2, "moon": 0})
    assert model.transform(SUN[2:]).toarray().tolist() == [[0, 1, 3]]
    assert [list(row) for row in model.inverse_transform([[0, 1, 3], [0, 0, 0]])] == [
        ["sun", "is"],
        [],
    ]
    model.vocabulary_["one"] = 3
    assert model.transform(SUN[2:]).toarray().tolist() == [[0, 1, 3, 2]]
    model.vocabulary_ = {"two": 4}
    with pytest.raises(ValueError, match="doesn't contain index 0"):
        model.transform(SUN)
    with pytest.raises(ValueError, match="doesn't contain index 0"):
        reloaded(model)


@pytest.mark.parametrize("kind", VECTORIZERS)
def test_containers_files_and_copies_agree(kind, tmp_path):
    documents = [*SUN, "", "Déjà vu"]
    model = kind(ngram_range=(1, 2), stop_words=["is"]).fit(documents)
    expected = model.transform(documents)
    encoded = [document.encode() for document in documents]
    for container in (iter, np.array, pd.Series, pl.Series, lambda _: encoded):
        assert_same(model.transform(container(documents)), expected)
    for copy in (reloaded(model), pickle.loads(pickle.dumps(model))):
        assert_same(copy.transform(documents), expected)
    assert_same(model.transform(documents[4:]), expected[4:])
    assert model.transform([]).shape == (0, expected.shape[1])
    assert_same(model.set_params(input="file").transform(map(io.BytesIO, encoded)), expected)
    (tmp_path / "old.txt").write_text(documents[4], "latin-1")
    model.set_params(input="filename", encoding="latin-1")
    with sklearn.config_context(sparse_interface="sparray"):
        assert_same(model.transform([tmp_path / "old.txt"]), sp.csr_array(expected[4:]))


@pytest.mark.parametrize("kind", VECTORIZERS)
@pytest.mark.parametrize(
    ("documents", "error", "message"),
    [
        ("one text", ValueError, "in a list"),
        (pd.DataFrame({"text": SUN}), ValueError, "one column"),
        (["fine", None], ValueError, r"(?s)missing values.*position 1"),
        (pd.Series(["fine", None]), ValueError, "missing values"),
        (pd.Series(["fine", None], dtype="string"), ValueError, "missing values"),
        ([["cut", "already"]], TypeError, "not list"),
        ([b"caf\xe9 noir"], UnicodeDecodeError, "encoding"),
    ],
)
def test_bad_documents_get_a_clear_error(kind, documents, error, message):
    with pytest.raises(error, match=message):
        kind().fit_transform(documents)


@pytest.mark.parametrize(
    ("options", "documents", "message"),
    [
        ({}, [], "empty vocabulary"),
        ({}, ["", "a ?"], "empty vocabulary"),
        ({"min_df": 3, "max_df": 2}, SUN, "fewer than"),
        ({"min_df": 2}, ["aa", "bb"], "no terms remain"),
        ({"ngram_range": (0, 1)}, SUN, "positive ints"),
        ({"token_pattern": None}, SUN, "tokenizer"),
    ],
)
def test_a_failed_fit_names_the_cause_and_leaves_no_model(options, documents, message):
    model = TfidfVectorizer(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(documents)
    with pytest.raises(NotFittedError):
        model.transform(SUN)


def test_stop_words_that_cannot_match_are_reported():
    with pytest.warns(UserWarning, match=r"\['ve', 'you'\]"):
        CountVectorizer(stop_words=["you've"]).fit(SUN)


def test_streaming_learns_in_constant_memory():
    labels, words = np.arange(200) % 2, HashingVectorizer(n_features=2**14)
    model = SGDClassifier(random_state=0)

    def batch(number):
        return [f"{('bad', 'good')[y]} new{number}x{i}" for i, y in enumerate(labels)]

    def peak(numbers):
        tracemalloc.start()
        try:
            for number in numbers:
                model.partial_fit(words.transform(batch(number)), labels, classes=[0, 1])
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    for number in range(2):  # compiles, untraced
        model.partial_fit(words.transform(batch(number)), labels, classes=[0, 1])
    assert peak(range(10, 60)) < 1.5 * peak(range(5))
    assert model.score(words.transform(batch(99)), labels) == 1


def test_a_learned_vocabulary_can_be_read_edited_or_replaced_at_any_time():
    def fitted():
        return CountVectorizer().fit(["sun moon"])

    model = fitted()
    assert model.transform(["sun"]).toarray().tolist() == [[0, 1]]
    assert model.vocabulary_ == reloaded(fitted()).vocabulary_ == {"moon": 0, "sun": 1}
    assert model.fit(["star"]).vocabulary_ == {"star": 0}
    model = fitted()
    model.vocabulary_["star"] = model.vocabulary_.pop("sun")
    assert model.transform(["star"]).toarray().tolist() == [[0, 1]]
    model = fitted()
    model.vocabulary_ = {"star": 0}
    for each in (model, reloaded(model)):
        assert each.transform(["star sun"]).toarray().tolist() == [[1]]
