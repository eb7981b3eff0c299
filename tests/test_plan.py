import numpy as np
import pytest

from fairjax import InputError
from fairjax.catalog.plan import check_size, plan_methods
from fairjax.train.keys import run_key


def rows(methods, settings=None):
    return {row.name: row for row in plan_methods(methods, settings or {}, finetune=False)}


def test_standard_is_always_there_and_names_stay_as_typed():
    assert list(rows("rw-eo+Gate,ds-jb")) == ["standard", "rw-eo+Gate", "ds-jb"]


def test_the_order_of_joining_does_not_matter():
    both = rows("gate+rw-eo,rw-eo+gate,rw-eo")
    prints = [run_key("", both[name].recipe, 0, 0) for name in ("gate+rw-eo", "rw-eo+gate", "rw-eo")]
    assert prints[0] == prints[1] != prints[2]


def test_a_setting_for_one_row_wins_over_one_for_all():
    planned = rows("rw-eo,gate+rw-eo", {"rw-eo+gate:lr": "1e-4", "lr": ["0.1", "0.2"], "combine": "sum"})
    assert planned["rw-eo"].points(None) == [{"lr": 0.1}, {"lr": 0.2}]
    assert planned["gate+rw-eo"].points(None) == [{"gate.combine": "sum", "lr": 1e-4}]


def test_a_setting_can_go_by_the_methods_name():
    planned = rows("ds-eo,ds-cb", {"ds-eo.keep_prior": "false", "lr": 0.1})
    assert planned["ds-eo"].points(None) == [{"ds.keep_prior": False, "lr": 0.1}]
    assert planned["ds-cb"].points(None) == [{"lr": 0.1}]


@pytest.mark.parametrize(
    ("methods", "settings", "message"),
    [
        ("rw-oe", {}, "Unknown method 'rw-oe'. Did you mean"),
        ("rw-eo+", {}, "Unknown method ''"),
        ("rw-eo+ds-eo", {}, "both balance the training rows"),
        ("rw-eo,RW-EO", {}, "appears twice"),
        ("rw-eo", {"dropuot": 0.1}, "Did you mean 'dropout'"),
        ("rw-eo", {"gate.combine": "sum"}, "Unknown setting 'gate.combine'"),
        ("rw-eo", {"gate:lr": 0.1}, "Unknown method in --set"),
        ("rw-eo", {"lr": "fast"}, "lr must be a number"),
        ("rw-eo", {"lr": "nan"}, "lr must be a number"),
        ("rw-eo", {"lr": []}, "lr has no values"),
        ("rw-eo", {"epochs": 2.5}, "whole number"),
        ("rw-eo", {"dropout": 1}, "at most 0.99"),
        ("gate", {"combine": "add"}, "concat, sum"),
        ("rw-skew,ds-skew", {"skew": 0.4}, "ambiguous"),
    ],
)
def test_mistakes_are_named(methods, settings, message):
    with pytest.raises(InputError, match=message):
        rows(methods, settings)


def test_random_search_covers_the_papers_spaces():
    points = rows("standard")["standard"].points(400)
    drawn = {key: np.array([point[key] for point in points]) for key in points[0]}
    assert set(drawn["depth"]) == {1, 2, 3}
    assert 64 <= drawn["batch_size"].min() < drawn["batch_size"].max() <= 2048
    assert np.median(drawn["batch_size"]) == pytest.approx(np.sqrt(64 * 2048), rel=0.25)
    assert np.quantile(np.log10(drawn["lr"]), [0, 0.5, 1]) == pytest.approx([-6, -3.5, -1], abs=0.3)
    assert np.quantile(drawn["dropout"], [0, 0.5, 1]) == pytest.approx([0, 0.25, 0.5], abs=0.04)


def test_random_search_is_shared_extendable_and_keeps_to_given_values():
    planned = rows("rw-eo", {"batch_size": [32, 64]})
    assert planned["rw-eo"].points(8)[:5] == planned["standard"].points(5)
    assert {point["batch_size"] for point in planned["rw-eo"].points(20)} == {32, 64}


def test_an_absurd_sweep_is_refused_at_once():
    planned = rows("standard", {key: range(1, 200) for key in ("lr", "width", "epochs", "patience")})
    with pytest.raises(InputError, match="the limit is 20,000"):
        check_size(list(planned.values()), None, seeds=5, folds=1)
