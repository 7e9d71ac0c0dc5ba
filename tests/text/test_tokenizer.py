import pickle
from collections import Counter
from unittest import mock

import pytest
import Stemmer
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.feature_extraction import text as theirs

from briskit.feature_extraction import _analyzer
from briskit.feature_extraction.text import CountVectorizer, HashingVectorizer, TextTokenizer
from tests.support import reloaded, threads


@pytest.mark.parametrize(
    ("options", "text", "tokens"),
    [
        ({}, "I give it 9/10, it's_ok", "I give it 9 10 it s_ok"),
        ({}, "one<br /><br/>two <a href='x y'>three</A>", "one two three"),
        ({}, "<!DOCTYPE html>a<!-- <b>b</b> -->c<STYLE x>p {d}</style><script>e<f</script>", "a c"),
        ({}, "caf&eacute; &lt;b&gt; R&D &copy &#x4e2d;", "café b R D copy 中"),
        (
            {},
            "1 < 2 and 3 > 2 <me@here.org> <script> left open",
            "1 2 and 3 2 me here org left open",
        ),
        ({"strip_html": False}, "a<br>b", "a br b"),
        ({}, "good:-) bad :( :D ;p =) 👍🏽❤️", "good :) bad :( :D ;p =) 👍 ❤"),
        ({}, "note:Do f=(1) http://x :", "note Do f 1 http x"),
        ({"emoticons": False}, "good :) 👍", "good"),
        ({}, "很好吃，ok啦:)", "很 好 吃 很好 好吃 ok 啦 :)"),
        ({}, "コーヒー กินน้ำ", "コ ー ヒ ー コー ーヒ ヒー กิ น น้ ำ กิน นน้ น้ำ"),
        ({}, "맛있어요 किताब है", "맛있어요 किताब है"),
        ({"split_unspaced": False}, "很好吃，ok啦", "很好吃 ok啦"),
        ({"min_length": 3}, "a éé ééé 好 :)", "ééé 好 :)"),
        ({"stop_words": "english"}, "the runner was there", "runner"),
        ({"stop_words": ["的"]}, "我的", "我 我的"),
        ({"stemmer": "porter"}, "runners like running thus s :)", "runner like run thu s :)"),
        ({"stemmer": "english", "stop_words": "english"}, "becoming generously", "generous"),
        ({"stemmer": "russian"}, "книги книгами", "книг книг"),
        ({}, "", ""),
    ],
)
def test_tokens(options, text, tokens):
    assert TextTokenizer(**options)(text) == tokens.split()


PIECES = [*"ab :;-)D<>中文\u0301😀\0\ud800", "<b>", "&amp;", "the ", "running "]


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.lists(st.sampled_from(PIECES) | st.characters()).map("".join), min_size=1),
    st.sampled_from([{}, {"stemmer": "porter", "stop_words": "english"}, {"min_length": 2}]),
)
def test_a_batch_gives_what_its_documents_give_one_by_one(documents, options):
    settings = {"tokenizer": TextTokenizer(**options), "token_pattern": None, "ngram_range": (1, 2)}
    expected = theirs.HashingVectorizer(**settings, norm=None).transform(documents)
    assert (HashingVectorizer(**settings, norm=None).transform(documents) != expected).nnz == 0


def test_each_distinct_word_is_stemmed_once():
    real, asked = Stemmer.Stemmer("english"), Counter()

    def stem_words(words):
        asked.update(words)
        return real.stemWords(words)

    documents = [f"cats {i}running {i // 2}running" for i in range(3000)]
    with (
        threads(3),
        mock.patch.object(_analyzer, "_BATCH_TERMS", 100),
        mock.patch.object(Stemmer, "Stemmer", return_value=mock.Mock(stemWords=stem_words)),
    ):
        model = CountVectorizer(tokenizer=TextTokenizer(stemmer="english"))
        counts = model.fit_transform(documents)
    assert set(asked.values()) == {1}
    terms = [set(row) for row in model.inverse_transform(counts)]
    assert terms == [set(real.stemWords(document.split())) for document in documents]


def test_it_is_cloned_tuned_pickled_and_saved():
    model = CountVectorizer(tokenizer=TextTokenizer(stop_words={"and"}))
    model = clone(model).set_params(tokenizer__stemmer="porter").fit(["Cats and dogs :)"])
    for copy in (model, reloaded(model), pickle.loads(pickle.dumps(model))):
        assert copy.get_feature_names_out().tolist() == [":)", "cat", "dog"]
        assert copy.transform(["<p>cat CATS and</p>"]).toarray().tolist() == [[0, 2, 0]]
    unfitted = reloaded(HashingVectorizer(tokenizer=TextTokenizer()))
    assert unfitted.transform(["好吃"]).nnz == 3


def test_a_subclass_is_called():
    class Shouting(TextTokenizer):
        def __call__(self, text):
            return [token.upper() for token in super().__call__(text)]

    assert CountVectorizer(tokenizer=Shouting()).fit(["a b"]).vocabulary_ == {"A": 0, "B": 1}


def test_errors():
    with pytest.raises(ValueError, match=r"'stemmer'.*'porter'"):
        CountVectorizer(tokenizer=TextTokenizer(stemmer="klingon")).fit(["text"])
    with pytest.raises(TypeError, match="one string"):
        TextTokenizer()(["text"])
