import pickle
import tempfile

import numpy as np
import pandas as pd
import pytest
import sklearn
from fairlearn.metrics import true_positive_rate_difference
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import cross_validate

import fairjax
from fairjax import FairClassifier, InputError
from tests.helpers import QUICK, run_python
from tests.pages import run_page

DATA = fairjax.generate(train=800, dev=4, test=2000, width=8)
FEATURES = DATA.inputs.array
X, X_TEST = FEATURES[:800], FEATURES[-2000:]
# Sorted as text these are "10", "9", and as labels 9, 10.
Y, Y_TEST = np.array(["9", "10"])[DATA.y[:800]], np.array(["9", "10"])[DATA.y[-2000:]]
G, G_TEST = np.array(["F", "M"])[DATA.g[:800]], np.array(["F", "M"])[DATA.g[-2000:]]


def classifier(method="rw-eo", **options):
    return FairClassifier(method, settings=QUICK, **options)


@pytest.fixture(scope="module")
def fitted():
    return classifier().fit(X, Y, sensitive_features=G)


def test_it_is_fairer_than_standard_by_fairlearns_measure(fitted):
    plain = classifier("standard").fit(X, Y, sensitive_features=G)
    fair, unfair = (
        true_positive_rate_difference(Y_TEST == "9", one.predict(X_TEST) == "9", sensitive_features=G_TEST)
        for one in (fitted, plain)
    )
    assert fair < unfair / 2
    assert fitted.score(X_TEST, Y_TEST) > 0.7
    assert fitted.classes_.tolist() == ["10", "9"]


def test_a_clone_is_unfitted_and_fits_alike_from_any_container(fitted):
    copy = clone(fitted)
    with pytest.raises(NotFittedError):
        copy.predict(X)
    copy.fit(sparse.csr_array(X), list(Y), sensitive_features=pd.DataFrame({"gender": G}))
    np.testing.assert_array_equal(copy.predict_proba(X_TEST), fitted.predict_proba(X_TEST))
    other = copy.set_params(random_state=1).fit(X, Y, sensitive_features=G)
    assert not np.allclose(other.predict_proba(X_TEST), fitted.predict_proba(X_TEST))


def test_a_column_of_vectors_is_a_matrix(fitted):
    copy = clone(fitted).fit(pd.DataFrame({"vector": list(X)}), Y, sensitive_features=G)
    for model, rows in [(copy, {"vector": X_TEST.tolist()}), (fitted, pd.Series(list(X_TEST)))]:
        np.testing.assert_array_equal(model.predict_proba(rows), fitted.predict_proba(X_TEST))


def test_it_leaves_no_folder_and_pickles_without_one(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model = classifier().fit(X, Y, sensitive_features=G)
    assert not list(tmp_path.iterdir())
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


@pytest.fixture(scope="module")
def page():
    return run_page("sklearn.md", X=X, y=Y, gender=G, X_new=X_TEST, gender_new=G_TEST, settings=QUICK)


def test_the_page_runs_with_pipelines_and_cross_validation(page):
    assert page["scores"].min() > 0.6
    assert np.mean(page["prediction"] == Y_TEST) > 0.65
    pipeline = clone(page["pipeline"]).fit(X, Y, fairclassifier__sensitive_features=G)
    assert (pipeline.predict(X_TEST, sensitive_features=G_TEST) == page["prediction"]).all()
    with pytest.raises(InputError, match="Pass sensitive_features"):
        pipeline.predict(X_TEST)


def test_a_search_scores_a_model_that_needs_the_group(page):
    assert page["search"].cv_results_["mean_test_score"].min() > 0.7
    model, rows = page["pipeline"], {"sensitive_features": G_TEST}
    with sklearn.config_context(enable_metadata_routing=True):
        chances, nine = model.predict_proba(X_TEST, **rows)[:, 1], page["prediction"] == "9"
        gap = true_positive_rate_difference(Y_TEST == "9", nine, **rows)
        for scorer, expected in [
            (fairjax.scorer(), np.mean(page["prediction"] == Y_TEST)),
            (fairjax.scorer("roc_auc"), roc_auc_score(Y_TEST, chances)),
            (fairjax.scorer("neg_tpr_gap", positive=9), -gap),
        ]:
            assert pickle.loads(pickle.dumps(scorer))(model, X_TEST, Y_TEST, **rows) == pytest.approx(
                expected
            )


def test_the_scorer_serves_any_classifier_and_names_mistakes():
    scoring = {"gap": fairjax.scorer("neg_gap"), "f1": fairjax.scorer("f1_macro")}
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(LogisticRegression(), X, Y, scoring=scoring, params={"sensitive_features": G})
    assert found["test_gap"].max() < -0.1 and found["test_f1"].min() > 0.7
    for call, message in [
        (lambda: fairjax.scorer("gap"), "Did you mean 'neg_gap'"),
        (lambda: fairjax.scorer("accuracy", positive=1), "takes no `positive`"),
        (lambda: scoring["gap"](None, X, Y), "enable_metadata_routing"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_weights_count_and_equal_weights_change_nothing(fitted):
    equal = classifier().fit(X, Y, np.full(800, 2), sensitive_features=G)
    np.testing.assert_array_equal(equal.predict_proba(X_TEST), fitted.predict_proba(X_TEST))
    heavy = classifier("standard").fit(X, Y, np.where(Y == "9", 20, 1), sensitive_features=G)
    assert np.mean(heavy.predict(X_TEST) == "9") > 0.7
    with pytest.raises(InputError, match="'-1' in row 800"):
        classifier().fit(X, Y, [*[1] * 799, -1], sensitive_features=G)


def test_identities_stand_in_for_groups():
    identities = pd.DataFrame({"woman": G == "F", "tenth": np.arange(800) % 10 == 0})
    assert classifier().fit(X, Y, identities=identities).score(X_TEST, Y_TEST) > 0.65


def test_the_scorer_takes_weights_as_those_of_scikit_learn_do():
    weight, model = np.arange(800) % 7, LogisticRegression().fit(X, Y)
    rows = {"sensitive_features": G, "sample_weight": weight}
    gap = true_positive_rate_difference(Y == "9", model.predict(X) == "9", **rows)
    assert fairjax.scorer("neg_tpr_gap", positive=9)(model, X, Y, **rows) == pytest.approx(-gap)
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True)
        scoring = {
            "ours": fairjax.scorer(),
            "theirs": get_scorer("accuracy").set_score_request(sample_weight=True),
        }
        with pytest.raises(UnsetMetadataPassedError):
            cross_validate(model, X, Y, scoring=scoring, params=rows)
        scoring["ours"].set_score_request(sample_weight=True)
        found = cross_validate(model, X, Y, scoring=scoring, params=rows)
    np.testing.assert_array_equal(found["test_ours"], found["test_theirs"])


def test_no_row_is_lost_and_rare_or_unknown_groups_are_trained_on():
    groups = np.where(np.arange(800) < 100, None, G.astype(object))
    groups[-1] = "X"
    data = classifier(validation_fraction=0.5)._hold_out(X, Y, [pd.Series(groups, name="group")])
    split = data.splits[0]
    assert len(split.train) + len(split.dev) == 800
    assert len(split.dev) == pytest.approx(350, abs=5)
    assert data.trained_shape == (2, 3)


@pytest.mark.parametrize(
    ("options", "y", "groups", "message"),
    [
        ({}, Y, None, "sensitive_features="),
        ({}, Y, G[:-1], "799 rows"),
        ({}, pd.Series(Y), pd.Series(G, index=range(1, 801)), "different indexes"),
        ({}, np.where(G == "F", "a", "A"), G, "two spellings"),
        ({}, ["", *Y[1:]], G, "empty in 1 rows: 1"),
        ({}, Y, [None] * 800, "known group"),
        ({"method": "rw-oe"}, Y, G, "Did you mean"),
        ({"validation_fraction": 15}, Y, G, "between 0 and 1"),
    ],
)
def test_mistakes_are_named(options, y, groups, message):
    with pytest.raises(InputError, match=message):
        classifier(**options).fit(X, y, sensitive_features=groups)


def test_without_scikit_learn_the_error_names_the_extra():
    script = """
import sys
sys.modules["sklearn"] = None
from fairjax import FairClassifier
try:
    FairClassifier("rw-eo")
except ImportError as error:
    print(error)
"""
    assert "fairjax[sklearn]" in run_python("-c", script)


def test_its_model_has_no_card_since_it_has_no_test_rows(tmp_path):
    classifier("standard").fit(X, Y, sensitive_features=G).model_.save(tmp_path / "model")
    assert sorted(path.name for path in (tmp_path / "model").iterdir()) == ["model.json", "weights"]
