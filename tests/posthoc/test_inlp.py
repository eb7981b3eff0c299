from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from fairjax.posthoc.inlp import INLP
from tests.posthoc.models import blobs, dev_tally, tuned, tuner, untrained

WIDTH = 64


def last(tally):
    return len(tally.hits) - 1


def probe(model, predictor, part="dev"):
    """A fresh linear probe's accuracy for the group."""
    data = model.dataset
    train, dev = model.rows.index, getattr(data.splits[0], part)
    x_train, x_dev = (predictor.outputs(model.x, data.g, rows).hidden for rows in (train, dev))
    return LogisticRegression().fit(x_train, data.g[train]).score(x_dev, data.g[dev])


@pytest.mark.parametrize("n_groups", [2, 3])
def test_a_projection_hides_the_group_from_a_fresh_probe_and_keeps_the_task(n_groups):
    model, chance = untrained(blobs(n_groups=n_groups)), 1 / n_groups
    tune = tuner(INLP(), model)
    candidates = (tune(lambda _, rank=rank: rank) for rank in range(0, 40, 2))
    erased = next(one for one in candidates if probe(model, one.predictor) < chance + 0.05)
    matrix, rank = erased.predictor.params["hidden_map"]["projection"], erased.details["rank"]
    np.testing.assert_allclose(matrix @ matrix, matrix, atol=1e-5)
    np.testing.assert_allclose(matrix, matrix.T, atol=1e-6)
    assert 0 < rank == WIDTH - np.linalg.matrix_rank(matrix, tol=1e-3)
    assert probe(model, erased.predictor, "test") < chance + 0.08
    assert dev_tally(model, erased.predictor).accuracy > 0.9

    random = np.linalg.qr(np.random.default_rng(0).normal(size=(WIDTH, rank)))[0].astype("f")
    control = erased.predictor.replace(projection=np.eye(WIDTH, dtype="f") - random @ random.T)
    assert probe(model, control, "test") > 0.9
    # Long before every direction is gone, no probe finds anything, and it stops.
    assert tune(last).details["rank"] < WIDTH - 10


@pytest.mark.parametrize("by_class", [False, True])
def test_the_directions_are_those_of_scikit_learn_on_the_weighted_rows_of_known_group(by_class):
    columns = blobs(skew=0.7)
    unknown = (columns["split"] == "train") & (np.arange(3000) % 4 == 0)
    model = untrained(columns | {"group": np.where(unknown, None, columns["group"])}, missing="keep")
    rows = replace(model.rows, weight=np.where(model.rows.y == model.rows.g, 0.5, 3).astype("f"))
    hidden = model.predictor.outputs(model.x, model.dataset.g, rows.index).hidden.astype(float)

    def reference(weight):
        projection = np.eye(WIDTH)
        for number in range(4):
            used = (rows.g >= 0) & ((rows.y == number % 2) | (not by_class))
            regression = LogisticRegression(solver="newton-cholesky", tol=1e-8)
            v = regression.fit(hidden[used] @ projection, rows.g[used], weight[used]).coef_
            projection -= v.T @ v / np.sum(v**2)
        return projection

    ours = tuned(INLP(max_rank=4, by_class=by_class), replace(model, rows=rows), last).predictor.params[
        "hidden_map"
    ]["projection"]
    np.testing.assert_allclose(ours, reference(rows.weight), atol=0.01)
    assert np.abs(ours - reference(np.ones(len(rows)))).max() > 0.03


def test_every_rank_is_a_candidate_and_is_counted_as_its_model_predicts():
    model, offered = untrained(blobs(skew=0.7)), []
    tune = tuner(INLP(max_rank=12), model)
    for rank in range(13):
        chosen = tune(lambda tally, rank=rank: offered.append(tally) or rank)
        assert chosen.details == {"rank": rank}
        np.testing.assert_array_equal(offered[-1].hits[rank], dev_tally(model, chosen.predictor).hits)
    assert len(offered[0].hits) == 13
    assert offered[0].accuracy[12] < offered[0].accuracy[0] - 0.05


def test_stacked_seeds_get_what_each_gets_alone():
    models = [untrained(blobs(), seed) for seed in range(2)]
    fewer = replace(models[1].rows, weight=(np.arange(1000) < 700).astype("f"))
    stacked = INLP(max_rank=2).paths(
        [models[0].trained, replace(models[1], rows=fewer.take(np.arange(700))).trained]
    )
    alone = [
        INLP(max_rank=2).paths([model.trained])[0] for model in (models[0], replace(models[1], rows=fewer))
    ]
    for one, other in zip(stacked, alone, strict=True):
        np.testing.assert_allclose(one.projection(2), other.projection(2), atol=0.005)
    assert np.abs(stacked[0].projection(2) - stacked[1].projection(2)).max() > 0.05
