from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from ctensemble import ensembles as e
from ctensemble.ensembles.base import NoSuchEnsemble
from factories import defined_in

COHORT = SimpleNamespace(classes=("a", "b"), positive="b")
best_weights = defined_in("wae-stacking", recipe=SimpleNamespace(seed=0, draws=100), cohort=COHORT)["best_weights"]
generate = defined_in("hdl-edl")["generate"]
RULES = [kind() for kind in e.RULES.values()]
RULES += [e.MeanVote(partial(best_weights, metric="accuracy")), e.MeanVote(generate)]


def members(seed=0, classes=2, skills=(3, 2, 0), rows=120):
    random, y = np.random.default_rng(seed), np.arange(rows) % classes
    logits = np.eye(classes)[y][:, None] * np.array(skills)[:, None] + random.normal(size=(rows, len(skills), classes))
    return softmax(logits, axis=2), y


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: type(rule).__name__)
@given(seed=st.integers(0, 99), classes=st.integers(2, 3), skills=st.sampled_from([(3,), (3, 2, 0), (3, 3, 3, 3)]))
def test_every_rule_gives_useful_probabilities_row_by_row(rule, seed, classes, skills):
    fitted = clone(rule).fit(*members(seed, classes, skills))
    X, y = members(seed + 1, classes, skills)
    probabilities = fitted.predict_proba(X)
    assert probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(1), 1)
    np.testing.assert_allclose(fitted.predict_proba(X[:1]), probabilities[:1])
    assert fitted.score(X, y) > 0.8


@pytest.mark.parametrize("metric", ["accuracy", "recall", "precision", "f1"])
def test_the_vectorised_search_finds_what_a_loop_finds(metric):
    X, y = members(skills=(1, 1, 0))
    score = getattr(metrics, f"{metric}_score")
    best = max(score(y, (X * w[:, None]).sum(1).argmax(1)) for w in np.random.default_rng(0).dirichlet(np.ones(3), 100))
    assert score(y, e.MeanVote(partial(best_weights, metric=metric)).fit(X, y).predict(X)) == pytest.approx(best)


def test_generated_ensembles_beat_their_own_members():
    X, y = members(skills=(1,) * 5)
    alone = (X.argmax(2) == y[:, None]).mean(0)
    ranked = [e.MeanVote(partial(generate, rank=rank)).fit(X, y) for rank in range(1, 6)]
    assert all(one.score(X, y) > alone[one.weights_ > 0].max() for one in ranked)
    assert e.MeanVote(generate).fit(X, y).score(X, y) == max(one.score(X, y) for one in ranked)
    with pytest.raises(NoSuchEnsemble):
        e.MeanVote(partial(generate, rank=1)).fit(X[:, [0, 0]], y)


def test_worked_examples_of_evidence():
    X = np.array([[[0.8, 0.2], [0.4, 0.6]]])
    dempster, choquet = e.DempsterShafer(), e.ChoquetIntegral()
    dempster.reliability_ = np.array([0.5, 0.5])
    np.testing.assert_allclose(dempster.predict_proba(X), np.array([[0.505, 0.355]]) / 0.86)
    choquet.densities_, choquet.interaction_ = np.array([0.3, 0.2]), 0.5 / 0.06
    np.testing.assert_allclose(choquet.predict_proba(X), np.array([[0.52, 0.28]]) / 0.8)


def test_two_level_stacking_is_the_papers_regression_on_one_hot_labels():
    X, y = members(skills=(1, 1))
    X, shape = X.reshape(len(X), -1), {"max_depth": 15, "min_samples_split": 20, "random_state": 0}
    regressed = RandomForestRegressor(50, **shape).fit(X, np.eye(2)[y]).predict(X)
    classified = RandomForestClassifier(50, **shape, max_features=None).fit(X, y).predict_proba(X)
    assert abs(regressed - classified).mean() < 0.01
