import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from briskit.deep import RecurrentNet, TextGenerator
from tests.support import reloaded

random = np.random.default_rng(0)
SEQUENCES = [random.normal(5, 3, size=(n, 2)) for n in random.integers(1, 22, size=24)]


def read_by_hand(cell, layer, steps):
    """The states of one layer, a step at a time."""
    W, U, b, c = (parameter.detach().cpu().double().numpy() for parameter in layer.parameters())
    state = memory = np.zeros(U.shape[1])
    states = []
    for x in steps:
        new, old = W @ x + b, U @ state + c
        if cell == "rnn":
            state = np.tanh(new + old)
        elif cell == "lstm":
            write, keep, candidate, show = np.split(new + old, 4)
            memory = expit(keep) * memory + expit(write) * np.tanh(candidate)
            state = expit(show) * np.tanh(memory)
        else:
            reset, keep, _ = np.split(expit(new + old), 3)
            candidate = np.tanh(np.split(new, 3)[2] + reset * np.split(old, 3)[2])
            state = keep * state + (1 - keep) * candidate
        states.append(state)
    return np.array(states)


def forward_by_hand(net, sequence):
    module, every_step = net.module_, np.concatenate(SEQUENCES)
    values = (sequence - every_step.mean(axis=0)) / every_step.std(axis=0)
    for depth, layer in enumerate(module.forwards):
        parts = [read_by_hand(net.cell, layer, values)]
        if net.bidirectional:
            parts.append(read_by_hand(net.cell, module.backwards[depth], values[::-1])[::-1])
        values = np.hstack(parts)
    if not net.stepwise:
        last = np.concatenate([parts[0][-1], *(part[0] for part in parts[1:])])
        values = {"last": last, "mean": values.mean(axis=0), "max": values.max(axis=0)}[net.pool]
    weight, bias = (parameter.detach().cpu().numpy() for parameter in module.head.parameters())
    return softmax(values @ weight.T + bias, axis=-1)


@pytest.mark.parametrize("cell", ["rnn", "lstm", "gru"])
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("pool", ["last", "mean", "max", None])
def test_padded_batches_match_each_sequence_worked_by_hand(cell, bidirectional, pool):
    y = [np.arange(len(x)) % 3 if pool is None else len(x) % 3 for x in SEQUENCES]
    net = RecurrentNet(cell, hidden_size=4, n_layers=2, bidirectional=bidirectional, max_epochs=1)
    net.set_params(stepwise=pool is None, pool=pool or "last", batch_size=9, dropout=0.1)
    probabilities = reloaded(net.fit(SEQUENCES, y)).predict_proba(SEQUENCES)
    for sequence, found in zip(SEQUENCES, probabilities, strict=True):
        assert_allclose(found, forward_by_hand(net, sequence), atol=1e-5)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_padding_adds_nothing_to_the_loss(task):
    y = [x[:, 0] > 5 if task == "classification" else x for x in SEQUENCES]
    net = RecurrentNet(task=task, stepwise=True, bidirectional=True, learning_rate=1e-12)
    net.set_params(max_epochs=1).fit(SEQUENCES, y, validation_data=(SEQUENCES, y))
    assert net.loss_curve_ == pytest.approx(net.validation_loss_curve_, rel=1e-5)


def test_a_target_for_each_step_is_learned_and_validated():
    y = [100 + x[:, 0] for x in SEQUENCES]
    net = RecurrentNet("gru", hidden_size=8, stepwise=True, validation_fraction=0.25)
    net.set_params(learning_rate=0.05, max_epochs=30, random_state=0).fit(SEQUENCES, y)
    assert min(net.score(SEQUENCES, y), net.validation_scores_[-1]) > 0.9
    assert [len(steps) for steps in net.predict(SEQUENCES)] == [len(x) for x in SEQUENCES]


def test_a_forecast_beats_the_last_value_in_any_units():
    series = 1.7e9 + np.sin(np.arange(300) / 2)
    windows = np.lib.stride_tricks.sliding_window_view(series, 9)
    X, y = windows[:, :-1], windows[:, -1]
    net = RecurrentNet(hidden_size=8, learning_rate=0.03, max_epochs=10, random_state=0)
    error = abs(net.fit(X[:200], y[:200]).predict(X[200:]) - y[200:]).mean()
    assert error < 0.5 * abs(X[200:, -1] - y[200:]).mean()


def test_texts():
    texts = ["A GOOD film!<br />", "a bad film", "很好", "很差", "it isn't good", ""] * 5
    y = ["yes", "no", "yes", "no", "no", "no"] * 5
    net = RecurrentNet(hidden_size=8, learning_rate=0.05, random_state=0).fit(pd.Series(texts), y)
    assert {"good", "好", "isn't", "!"} <= net.vocabulary_.keys() and "br" not in net.vocabulary_
    assert reloaded(net).predict(texts).tolist() == y
    alike = net.predict_proba(["a good film zzz", "A good film qqq", ["a", "good", "film", "www"]])
    assert_allclose(alike, alike[[0, 0, 0]], atol=1e-6)
    assert_array_equal(net.predict(pd.DataFrame({"review": texts})), y)
    short = net.set_params(max_length=1, max_words=2).fit(texts, y)
    assert len(short.vocabulary_) == 2
    assert_allclose(*short.predict_proba(["a bad film", "film"]), atol=1e-6)


@pytest.mark.parametrize(
    ("X", "y", "stepwise", "message"),
    [
        ([[1.0], []], [0, 1], False, "Row 1 of X is an empty"),
        ([[1.0], [np.nan]], [0, 1], False, "NaN"),
        ([np.ones((2, 2)), np.ones((2, 3))], [0, 1], False, "one number of features"),
        (["a", None], [0, 1], False, "Row 1 of X is None"),
        ([1.0, 2.0], [0, 1], False, r"pass \[sequence\]"),
        ("text", [0], False, "list of one or more"),
        (["a b", "c"], [[0], [0, 1]], True, "Row 0 has 2 steps"),
    ],
)
def test_bad_sequences_are_named(X, y, stepwise, message):
    with pytest.raises(ValueError, match=message):
        RecurrentNet(stepwise=stepwise).fit(X, y)


@pytest.fixture(scope="module")
def writer():
    settings = {"hidden_size": 24, "n_layers": 2, "sequence_length": 16, "learning_rate": 0.03}
    writer = TextGenerator(**settings, batch_size=8, validation_fraction=0.1, random_state=0)
    return writer.set_params(max_epochs=10).fit("the café 😀 is shut. " * 40)


def test_a_generator_continues_its_text(writer):
    assert (
        reloaded(writer).generate("the c", 25, temperature=0) == "the café 😀 is shut. the café 😀"
    )
    assert writer.generate(length=3, temperature=0) == "the "
    assert writer.score("the café 😀 is shut.") > -0.5 > writer.score(".tuhs si éfac eht")
    assert writer.generate("t", 50, 3, random_state=1) == writer.generate("t", 50, 3, 1)
    with pytest.raises(ValueError, match="never had the character 'Z'"):
        writer.generate("Z")
    with pytest.raises(ValueError, match="temperature"):
        writer.generate("t", temperature=-1)


def test_samples_follow_the_tempered_softmax(writer):
    logs = np.array([writer.score(f"t{character}") for character in writer.characters_])
    stream = np.random.RandomState(0)
    draws = [writer.generate("t", 1, 3.0, stream)[1] for _ in range(2500)]
    shares = [draws.count(character) / 2500 for character in writer.characters_]
    assert_allclose(shares, softmax(logs / 3), atol=0.035)
