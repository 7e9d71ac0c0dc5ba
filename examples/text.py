"""Words as numbers: tf-idf, sentiment in memory and from a stream, and topics."""

import numpy as np
from gallery import SMALL, save

from briskit import plots
from briskit.datasets import load_imdb
from briskit.decomposition import LatentDirichletAllocation
from briskit.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TextTokenizer,
    TfidfVectorizer,
)
from briskit.linear_model import LogisticRegression, SGDClassifier
from briskit.pipeline import make_pipeline


def made_up_reviews(count):
    """Each has a verdict, and words from one of 20 genres."""
    random = np.random.default_rng(0)
    liked, genres = random.integers(2, size=count), random.integers(20, size=count)
    return [
        " ".join(
            [("dull :(", "great :)")[y], *(f"g{genre}w{w}" for w in random.integers(12, size=9))]
        )
        for y, genre in zip(liked, genres, strict=True)
    ], liked


sentences = [
    "The sun is shining",
    "The weather is sweet",
    "The sun is shining, the weather is sweet, and one and one is two",
]
weights = TfidfVectorizer().fit_transform(sentences).toarray()
print("tf-idf of the third sentence:", " ".join(f"{weight:.2f}" for weight in weights[2]))

if SMALL:
    name, (reviews, liked) = "Made-up reviews", made_up_reviews(2000)
else:
    imdb = load_imdb()
    name, reviews, liked = "IMDb", imdb.data, imdb.target

half = len(reviews) // 2
model = make_pipeline(TfidfVectorizer(tokenizer=TextTokenizer()), LogisticRegression(C=10))
accuracy = model.fit(reviews[:half], liked[:half]).score(reviews[half:], liked[half:])
print(f"{name}, tf-idf and logistic regression on half: accuracy {accuracy:.3f}")

hasher = HashingVectorizer(tokenizer=TextTokenizer(stop_words="english"), n_features=2**21)
learner, held_out = SGDClassifier(loss="log_loss", random_state=1), len(reviews) * 9 // 10
for start in range(0, held_out, 1000):
    batch = slice(start, min(start + 1000, held_out))
    learner.partial_fit(hasher.transform(reviews[batch]), liked[batch], classes=[0, 1])
accuracy = learner.score(hasher.transform(reviews[held_out:]), liked[held_out:])
print(f"{name}, hashing and SGD in batches of 1,000: accuracy {accuracy:.3f}")

words = CountVectorizer(stop_words="english", max_df=0.1, max_features=5000)
topics = LatentDirichletAllocation(10, random_state=123).fit(words.fit_transform(reviews))
for number, top in enumerate(topics.top_words(words, n=6)):
    print(f"Topic {number}:", *top)
plots.plot_topics(topics, words)
save("text")
