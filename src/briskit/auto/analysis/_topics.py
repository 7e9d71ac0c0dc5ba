"""The themes of a column of text."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from briskit.tables import Notation, as_text, find_column, guess_kind

_MAX_WORDS = 5000
_MAX_FITTED = 50_000
_TOP_WORDS = 10


@dataclass
class Topic:
    words: dict[str, float]  # the likeliest, with their probabilities
    share: float  # of the documents whose main topic it is
    examples: list[str]

    def bars(self) -> list[tuple[str, float, float]]:
        return [(word, p, p / max(self.words.values())) for word, p in self.words.items()]


@dataclass
class Topics:
    topics: list[Topic]  # the commonest first
    labels: np.ndarray  # each row's main topic; -1 if it has none of the words
    weights: np.ndarray  # that topic's share of the row


def find_topics(
    frame: pd.DataFrame, text: str | None = None, n_topics: int = 10, seed: int = 0
) -> Topics:
    """Latent Dirichlet allocation over the column `text`, or the table's only column of text."""
    from briskit.decomposition import LatentDirichletAllocation
    from briskit.feature_extraction.text import CountVectorizer, TextTokenizer

    documents = as_text(frame[_text_column(frame, text)]).fill_null("").to_pylist()
    few = len(documents) < 500
    vectorizer = CountVectorizer(
        tokenizer=TextTokenizer(stop_words="english", emoticons=False, min_length=2),
        token_pattern=None,
        min_df=2,
        max_df=0.6 if few else 0.1,  # a word that is everywhere tells no topic from another
        max_features=_MAX_WORDS,
    )
    try:
        counts = vectorizer.fit_transform(documents)
    except ValueError as error:
        raise ValueError("The texts share too few words to find topics in.") from error
    rows = np.random.default_rng(seed).permutation(len(documents))[:_MAX_FITTED]
    model = LatentDirichletAllocation(n_topics, max_iter=25, random_state=seed).fit(counts[rows])
    mixtures, has_words = model.transform(counts), np.diff(counts.indptr) > 0
    shares = np.bincount(mixtures[has_words].argmax(axis=1), minlength=n_topics) / len(documents)
    order, words, topics = (
        np.argsort(-shares, kind="stable"),
        vectorizer.get_feature_names_out(),
        [],
    )
    for k in order:
        probabilities = model.components_[k] / model.components_[k].sum()
        top = {
            str(words[j]): float(probabilities[j]) for j in np.argsort(-probabilities)[:_TOP_WORDS]
        }
        examples = [documents[i] for i in np.argsort(-mixtures[:, k])[:2]]
        topics.append(Topic(top, float(shares[k]), examples))
    labels = np.where(has_words, mixtures[:, order].argmax(axis=1), -1)
    return Topics(topics, labels, np.where(has_words, mixtures.max(axis=1), np.nan))


def _text_column(frame: pd.DataFrame, name: str | None) -> str:
    if name is not None:
        return find_column(name, frame)
    notation = Notation(frame)
    texts = [name for name, cells in frame.items() if guess_kind(cells, notation) == "text"]
    if len(texts) != 1:
        raise ValueError("Say which column holds the text with --text.")
    return texts[0]
