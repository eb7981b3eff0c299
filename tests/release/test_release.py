"""What a program written against a release relies on. Each folder's files came from the commit that it names.

Never write them again. New names, flags and optional arguments may come; none of these may go.
"""

import pickle
import re
import shutil

import numpy as np
import pytest
from sklearn.base import clone

import fairjax
from fairjax.catalog.plan import plan_methods
from fairjax.train.keys import run_key
from tests.formats.write import SETTINGS, TABLE, assert_same_model
from tests.helpers import quick, reviews
from tests.release import surface
from tests.release.surface import FIRST, RELEASES, SAMPLES, pinned

pytestmark = pytest.mark.usefixtures("without_plots")

# Defaults that are now None, which chooses by the data. CHANGELOG.md says where that gives another result.
NOW_OPEN = [
    *("seed=0", "metric='gap'", "performance='accuracy'", "pooling='mean'", "max_length=256", "prefix=''"),
    "encoder='sentence-transformers/all-MiniLM-L6-v2'",
]
# The upgrade steps in CHANGELOG.md.
EARLIER_DEFAULTS = {"group-dro": {"stop_on": "loss"}, "jtt": {"stop_on": "loss", "jtt.repeats": (2, 3, 5)}}
OF_TALLY = [
    "balanced_accuracy",
    "demographic_parity",
    "equalised_odds",
    "fpr_gap",
    "further_figures",
    "tpr_gap",
]
OF_TALLY += ["worst_cell_recall", "worst_group_accuracy", "worst_identity_recall"]
UNDOCUMENTED = {"Dataset.released", "Dataset.as_released", *(f"metrics.Tally.{name}" for name in OF_TALLY)}
UNDOCUMENTED.add("Candidates.cells")


def split(arguments):
    """Those that can be given by position, and those that need their keyword."""
    each = re.findall(r"(?:[^,()]|\([^()]*\))+", re.sub(" at 0x\\w+", "", arguments)[1:-1])
    each = [one.strip() for one in each]
    star = each.index("*") if "*" in each else len(each)
    return each[:star], each[star + 1 :]


@pytest.mark.parametrize("release", RELEASES)
def test_every_name_is_there_and_takes_the_arguments_that_it_took(release):
    now = surface.python_names()
    assert not pinned("names", release).keys() - now.keys() - UNDOCUMENTED
    for name, arguments in pinned("names", release).items():
        if arguments is None or name in UNDOCUMENTED or name == "Dataset":
            continue
        arguments = arguments.replace(", cells=None", "") if name == "Candidates" else arguments
        for old in NOW_OPEN:
            opened = old.partition("=")[0] + "=None"
            arguments = arguments.replace(old, opened) if opened in now[name] else arguments
        (positional, keywords), (new_positional, new_keywords) = split(arguments), split(now[name])
        assert new_positional[: len(positional)] == positional, name
        # One that was required may have gained a default.
        assert set(keywords) <= {*new_keywords, *(one.partition("=")[0] for one in new_keywords)}, name
        added = {*new_positional, *new_keywords} - {*positional, *keywords}
        assert all("=" in argument for argument in added), name


@pytest.mark.parametrize("release", RELEASES)
def test_every_command_and_flag_is_there_and_nothing_more_is_required(release):
    now = surface.commands()
    for command, flags in pinned("commands", release).items():
        assert flags.keys() <= now[command].keys()
        assert all(flags.get(flag) for flag, required in now[command].items() if required)


def test_every_method_has_its_settings_with_their_defaults():
    for name, settings in pinned("settings").items():
        changed = {"patience": 4} | ({"adv.sees_class": "networks"} if name == "eo-adv" else {})
        now = plan_methods([name], {}, finetune=True)[-1].recipe.values()
        assert (settings | changed).items() <= now.items()


@pytest.mark.parametrize("release", RELEASES)
def test_every_column_is_there(release):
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
    for name, columns in pinned("columns", release).items():
        assert [column for column in now[name] if column in columns] == columns, name


@pytest.mark.parametrize("release", RELEASES)
def test_built_in_runs_keep_their_keys(release):
    fingerprint = surface.whole_number_data().fingerprint()
    for name, case in pinned("keys", release).items():
        then = surface.first_settings(name) | {"patience": 10} if release == FIRST else {}
        then |= EARLIER_DEFAULTS.get(name, {})
        method = plan_methods([name], then | case["settings"], finetune=False)[-1]
        recipes = [method.recipe.with_values(point) for point in method.points(None)]
        keys = [run_key(fingerprint, recipe, seed, fold=0) for recipe in recipes for seed in (0, 1)]
        assert keys[-3:] == case["keys"], name


@pytest.mark.parametrize("number", [1, 2])
def test_the_command_that_made_a_stored_folder_trains_nothing_in_it(tmp_path, number):
    folder = shutil.copytree(SAMPLES.parent / "formats" / str(number) / "results", tmp_path / "results")
    before = {path: path.read_bytes() for path in folder.glob("store/runs/*")}
    data = fairjax.load(
        TABLE, label="label", group="gender", title="generated reviews", columns=["a", "b", "gender"], folds=2
    )
    methods, seeds = (
        ["ds-eo", "soft-gate", "bayes-gate", "inlp", "leace+thresholds"],
        fairjax.report(folder).runs.seed,
    )
    results = quick(data, methods, SETTINGS | {"patience": 10}, seeds=seeds.unique().tolist(), out=folder)
    assert "training" not in results.timings
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize(
    ("release", "name"), [(one, name) for one in RELEASES for name in pinned("pickles", one)]
)
def test_a_pickled_classifier_predicts_the_same(release, name):
    classifier, rows = pickle.loads((SAMPLES / release / f"{name}.pickle").read_bytes()), reviews()[:6]
    again = pickle.loads(pickle.dumps(classifier))
    for one in (classifier, again):
        chances = one.predict_proba(rows[["a", "b"]], sensitive_features=rows.gender)
        assert_same_model(name, chances, np.array(pinned("pickles", release)[name]), 1e-5)
    assert clone(again).get_params()["performance"] is None


@pytest.mark.parametrize("name", pinned("models", "19aca97"))
def test_a_saved_model_keeps_its_decisions_at_its_operating_point_too(name):
    grid = np.stack(np.meshgrid(np.linspace(-2, 5, 15), np.linspace(-2, 3, 6)), -1).reshape(-1, 2)
    model, then = (
        fairjax.load_model(SAMPLES / "19aca97" / "models" / name),
        np.array(pinned("models", "19aca97")[name]),
    )
    chances = model.predict_proba(grid, group=np.resize(["F", "M"], len(grid)))
    assert 0.1 < np.mean(then > 0.5) < 0.9
    assert_same_model(name, chances, np.column_stack([then, 1 - then]), 1e-5)
