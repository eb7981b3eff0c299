"""After any edit, `compare` in the same process and folder gives what a new process and a new folder give."""

import multiprocessing
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fairjax
from tests.helpers import quick
from tests.own.notebook import EDITS, TRAIN_NOTHING, Notebook, from_scratch

pytestmark = pytest.mark.usefixtures("without_plots")


@pytest.fixture(scope="module")
def new_process():
    """Each call gets a process of its own, which has imported the libraries and run nothing."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["fairjax.api.comparing", "fairjax.reporting.page"])
    with context.Pool(1, maxtasksperchild=1) as pool:
        yield lambda *arguments: pool.apply(from_scratch, arguments)


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """The result folder, and what `compare` gave in it before any edit and after each."""
    folder = tmp_path_factory.mktemp("notebook")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", sys.path.copy())
        notebook = Notebook(folder)
        seen = [notebook.compare(folder / "out")]
        for name in EDITS:
            notebook.edit(name)
            seen.append(notebook.compare(folder / "out"))
    return folder / "out", seen


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_gives_what_a_new_process_and_folder_give(session, new_process, tmp_path, name):
    position = list(EDITS).index(name) + 1
    (before, _), (after, trained) = session[1][position - 1 : position + 1]
    fresh, _ = new_process(tmp_path, list(EDITS)[:position], tmp_path / "out")
    np.testing.assert_allclose(after, fresh, atol=1e-6)
    assert np.abs(np.subtract(after, before)).max() > 1e-4
    assert trained == (name not in TRAIN_NOTHING)


def test_unchanged_code_finds_its_runs_in_a_new_process(session, new_process, tmp_path):
    assert new_process(tmp_path, list(EDITS), session[0]) == (pytest.approx(session[1][-1][0]), False)


def test_a_run_that_calls_back_into_python_is_never_shared_or_kept(small, tmp_path):
    helpers = {"first": lambda _: np.float32(0), "second": lambda _: np.float32(5)}

    def calling(name):
        def term(batch, output):
            shape = jax.ShapeDtypeStruct((), jnp.float32)
            return (
                jax.pure_callback(helpers[name], shape, batch.index[0], vmap_method="sequential")
                * output.hidden.mean()
            )

        return fairjax.penalty(term)

    def figures(methods):
        return quick(small, methods, seeds=1, out=tmp_path).summary.test_loss_gap.tolist()

    first = calling("first")
    plain, at_zero, at_five = figures({"first": first, "second": calling("second")})
    helpers["first"] = helpers["second"]
    assert [at_zero, figures({"first": first})[1]] == pytest.approx([plain, at_five], abs=1e-5)
    assert abs(at_five - plain) > 1e-3


def test_retrain_replaces_a_run_and_all_that_was_made_from_it(small, tmp_path, monkeypatch):

    def run(**options):
        results = quick(small, "thresholds", seeds=1, out=tmp_path, **options)
        saved = fairjax.load_model(results.model_folder("thresholds"))
        return results.runs.test_loss_gap.tolist(), saved.predict_proba(
            small.inputs.array[:2], group=["A", "B"]
        ).tolist()

    with monkeypatch.context() as faulty:  # as if another version of a library had trained it
        faulty.setattr(
            "fairjax.train.spec.RunSpec.batches",
            lambda run, rows, epoch: np.resize(rows.index[:64], (10, 64)),
        )
        spoilt = run()
    assert run() == spoilt
    retrained = run(retrain=True)
    assert retrained[0] == quick(small, "thresholds", seeds=1).runs.test_loss_gap.tolist()
    assert not set(retrained[0]) & set(spoilt[0]) and retrained[1] != spoilt[1]
