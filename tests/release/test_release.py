"""What a program written against a release relies on. The files in `be6af58/` came from that commit.

Never write them again. New names, flags and optional arguments may come; none of these may go.
"""

import pickle
import re
import shutil

import numpy as np
import pytest

import fairjax
from fairjax.catalog.plan import plan_methods
from fairjax.core.identity import run_key
from tests.formats.write import SETTINGS, TABLE
from tests.helpers import quick, reviews
from tests.release import surface
from tests.release.surface import SAMPLES, pinned

pytestmark = pytest.mark.usefixtures("without_plots")

# Defaults that mean what they meant wherever the release could be used: the first seed, and GAP for groups.
SAME_MEANING = {"Results.": ("seed=0", "seed=None"), "compare": ("metric='gap'", "metric=None")}


def split(arguments):
    """Those that can be given by position, and those that need their keyword."""
    each = re.findall(r"(?:[^,()]|\([^()]*\))+", arguments[1:-1])
    each = [one.strip() for one in each]
    star = each.index("*") if "*" in each else len(each)
    return each[:star], each[star + 1 :]


def test_every_name_is_there_and_takes_the_arguments_that_it_took():
    now = surface.python_names()
    assert not pinned("names").keys() - now.keys()
    for name, arguments in pinned("names").items():
        if arguments is None:
            continue
        for start, (old, new) in SAME_MEANING.items():
            arguments = arguments.replace(old, new) if name.startswith(start) else arguments
        (positional, keywords), (new_positional, new_keywords) = split(arguments), split(now[name])
        assert new_positional[: len(positional)] == positional, name
        # One that was required may have gained a default.
        assert set(keywords) <= {*new_keywords, *(one.partition("=")[0] for one in new_keywords)}, name
        added = {*new_positional, *new_keywords} - {*positional, *keywords}
        assert all("=" in argument for argument in added), name


def test_every_command_and_flag_is_there_and_nothing_more_is_required():
    now = surface.commands()
    for command, flags in pinned("commands").items():
        assert flags.keys() <= now[command].keys()
        assert all(flags.get(flag) for flag, required in now[command].items() if required)


def test_every_method_has_its_settings_with_their_defaults():
    for name, settings in pinned("settings").items():
        released = plan_methods([name], {}, finetune=True, newer=False)[-1].recipe.values()
        assert settings.items() <= released.items()
        in_a_new_folder = plan_methods([name], {}, finetune=True)[-1].recipe.values()
        assert (settings | {"patience": 4}).items() <= in_a_new_folder.items()


def test_every_column_is_there():
    table = reviews().assign(band=lambda table: table.a > 1)
    roles = {"label": "label", "positive": "pos"}
    results = quick(fairjax.load(table, group=["gender", "band"], columns=["a", "b"], **roles), "rw-eo")
    found = fairjax.audit(table, prediction="label", group="gender", **roles)
    now = {
        "summary": results.summary,
        "runs": results.runs,
        "predictions": results.predictions("rw-eo"),
        "audit": found,
        "audit cells": found["cells"][0],
        "audit groups": found["groups"][0],
        "intervals": fairjax.metrics.intervals(
            table.label, {"a": table.label}, table.gender, losses={"a": table.a}
        ),
    }
    for name, columns in pinned("columns").items():
        assert [column for column in now[name] if column in columns] == columns, name


def test_built_in_runs_keep_their_keys():
    fingerprint = surface.whole_number_data().fingerprint()
    for name, case in pinned("keys").items():
        method = plan_methods([name], case["settings"], finetune=False, newer=False)[-1]
        recipes = [method.recipe.with_values(point) for point in method.points(None)]
        keys = [run_key(fingerprint, recipe, seed, fold=0) for recipe in recipes for seed in (0, 1)]
        assert keys[-3:] == case["keys"], name


def test_the_command_that_made_a_format_1_folder_trains_nothing_in_it(tmp_path):
    folder = shutil.copytree(SAMPLES.parents[1] / "formats" / "1" / "results", tmp_path / "results")
    before = {path: path.read_bytes() for path in folder.glob("store/runs/*")}
    data = fairjax.load(
        TABLE, label="label", group="gender", title="generated reviews", columns=["a", "b", "gender"], folds=2
    )
    methods = ["ds-eo", "soft-gate", "bayes-gate", "inlp", "leace+thresholds"]
    results = quick(data, methods, SETTINGS, seeds=1, out=folder)
    assert "training" not in results.timings
    assert {path: path.read_bytes() for path in folder.glob("store/runs/*")} == before
    assert not (folder / "earlier").exists()


@pytest.mark.parametrize("name", pinned("pickles"))
def test_a_pickled_classifier_predicts_the_same(name):
    classifier, rows = pickle.loads((SAMPLES / f"{name}.pickle").read_bytes()), reviews()[:6]
    again = pickle.loads(pickle.dumps(classifier))
    for one in (classifier, again):
        chances = one.predict_proba(rows[["a", "b"]], sensitive_features=rows.gender)
        np.testing.assert_allclose(chances, pinned("pickles")[name], atol=1e-5)
