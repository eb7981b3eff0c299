"""Awkward files and values, from the command line to what it writes."""

import errno
import inspect
import json
import os

import numpy as np
import pandas as pd
import pytest
import typer

import fairjax
from fairjax.cli import app
from tests import forms
from tests.helpers import QUICK_FLAGS, reviews, run_cli, run_python

TABLE = reviews().assign(split=np.resize(["train", "train", "train", "dev", "test"], 400))
ROLES = ["--label", "label", "--group", "gender"]
FORMS = [*forms.CONTAINERS, "packed.csv.gz", "windows-1252.csv", "utf-16.txt", "details.csv", "names.csv"]
METRICS = ["dev_accuracy", "dev_gap", "test_accuracy", "test_gap"]


def succeed(*arguments):
    done = run_cli(*arguments)
    assert done.status == 0, done.err
    return done


def refusal(*arguments):
    done = run_cli(*arguments)
    assert (done.status, done.out) == (2, "")
    return done.err


def compare(data, out, *flags, methods="standard"):
    inputs = flags or ("--columns", "a,b")
    options = ["--split", "split", "--methods", methods, "--seeds", 1, *QUICK_FLAGS]
    succeed("compare", data, *ROLES, *inputs, *options, "--out", out)
    return pd.read_csv(out / "summary.csv")[METRICS].iloc[0].tolist()


def predict(model, data, folder, *flags):
    succeed("predict", model, data, *flags, "--out", folder / "p.csv")
    return pd.read_csv(folder / "p.csv", dtype=str, na_filter=False)


def audit(data, *flags):
    return json.loads(succeed("audit", data, *ROLES, "--prediction", "prediction", "--json", *flags).out)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A result folder with `standard` and `gate`, trained on the clean file beside it."""
    folder = tmp_path_factory.mktemp("trained")
    compare(forms.save(TABLE, folder, "plain.csv"), folder / "out", methods="standard,gate")
    return folder / "out"


@pytest.fixture(scope="module")
def clean_figures(trained):
    return pd.read_csv(trained / "summary.csv")[METRICS].iloc[0].tolist()


@pytest.mark.parametrize("form", FORMS)
def test_predict_audit_and_embed_read_every_form_alike(form, trained, tiny_encoder, tmp_path):
    model = fairjax.load_model(trained / "models/gate")
    written = predict(trained / "models/gate", forms.save(TABLE, tmp_path, form), tmp_path)
    np.testing.assert_allclose(written.filter(like="probability").astype(float), model.predict_proba(TABLE))

    table = TABLE.assign(prediction=model.predict(TABLE))
    data = forms.save(table, tmp_path, form)
    recalls = (
        (table["prediction"] == table["label"]).groupby([table["label"], table["gender"]]).mean().unstack()
    )
    assert audit(data)["gap"] == pytest.approx(np.sqrt(((recalls["F"] - recalls["M"]) ** 2).mean()))

    succeed("embed", data, "--text", "text", "--encoder", tiny_encoder, "--out", tmp_path / "x.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), fairjax.embed(TABLE["text"], tiny_encoder))


def test_compare_gives_the_same_figures_for_another_form_and_other_labels(clean_figures, tmp_path):
    table = TABLE.assign(label=TABLE["label"].map({"neg": "-1", "pos": "+1"}))
    table = table.assign(gender=table["gender"].map({"F": "=1+1", "M": "NA"}))
    data = forms.save(table, tmp_path, "windows-1252.csv")
    assert compare(data, tmp_path / "out") == clean_figures
    written = predict(tmp_path / "out/models/standard", data, tmp_path)
    assert list(written) == [*table, "prediction", "probability_-1", "probability_+1"]
    assert (written["prediction"] == table["label"]).mean() > 0.85
    assert set(written["gender"]) == {"'=1+1", "NA"}


@pytest.mark.parametrize("pair", [(1, 2), (0, 2), ("no", "yes"), ("1", "2.0")])
def test_audit_gives_the_same_figures_for_other_labels(pair, tmp_path):
    coded = TABLE.assign(label=(TABLE["label"] == "pos").astype(int), prediction=(TABLE["a"] > 1).astype(int))
    renamed = coded.assign(
        label=np.array(pair)[coded["label"]], prediction=np.array(pair)[coded["prediction"]]
    )
    renamed["prediction"] = renamed["prediction"].replace({"1": "1.0", "2.0": "2"})
    plain, other = (audit(forms.save(table, tmp_path, "plain.csv")) for table in (coded, renamed))
    assert (other["accuracy"], other["gap"]) == (plain["accuracy"], plain["gap"])


def test_a_class_only_in_test_counts_as_wrong_and_a_small_cell_is_reported(clean_figures, tmp_path):
    extra = TABLE[TABLE["split"] == "test"][:1].assign(label="meh")
    figures = compare(forms.save(pd.concat([TABLE, extra]), tmp_path, "plain.xlsx"), tmp_path / "out")
    assert figures[2] == pytest.approx(clean_figures[2] * 80 / 81)
    report = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "No training row has the class meh. Its rows count as wrong." in report
    assert f"meh / {extra['gender'].item()} (1)" in report


def test_one_group_is_refused_by_compare_and_undefined_in_audit(tmp_path):
    data = forms.save(TABLE.assign(gender="F", prediction="pos"), tmp_path, "plain.csv")
    assert "one group only" in refusal("compare", data, *ROLES, "--columns", "a", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert audit(data)["gap"] is None


def test_a_perfect_classifier_has_no_gap_though_a_cell_is_empty(tmp_path):
    table = TABLE[(TABLE["label"] == "pos") | (TABLE["gender"] == "M")]
    found = audit(forms.save(table.assign(prediction=table["label"]), tmp_path, "plain.csv"))
    assert found["gap"] == 0
    assert "neg / F" in " ".join(found["warnings"])


@pytest.mark.parametrize("form", forms.CONTAINERS)
def test_every_command_names_the_empty_rows(form, trained, tiny_encoder, tmp_path):
    table = TABLE.assign(prediction="pos")
    table.loc[[2, 6], ["text", "gender"]] = None
    data, out = forms.save(table, tmp_path, form), ["--out", tmp_path / "out"]
    for command in (
        ["compare", data, *ROLES, "--columns", "a", *out],
        ["audit", data, *ROLES, "--prediction", "prediction"],
        ["predict", trained / "models/gate", data, *out],
        ["embed", data, "--text", "text", "--encoder", tiny_encoder, *out],
    ):
        assert "empty in 2 rows: 3, 7" in refusal(*command)
    assert "2 rows" in " ".join(audit(data, "--missing", "drop")["warnings"])


def test_only_a_model_that_needs_the_group_minds_a_new_one(trained, tmp_path):
    expected = predict(trained / "models/gate", trained.parent / "plain.csv", tmp_path)["prediction"]
    respelt = forms.save(TABLE.assign(gender=TABLE["gender"].str.lower() + " "), tmp_path, "plain.csv")
    assert predict(trained / "models/gate", respelt, tmp_path)["prediction"].equals(expected)
    for table, cause in ((TABLE.replace({"F": "X"}), "not trained on 'X'"), (TABLE[["a", "b"]], "'gender'")):
        data = forms.save(table, tmp_path, "plain.csv")
        assert cause in refusal("predict", trained / "models/gate", data, "--out", tmp_path / "q.csv")
        assert len(predict(trained / "models/standard", data, tmp_path)) == len(TABLE)


def test_predict_overwrites_no_input(trained, tmp_path):
    model, data = (
        trained / "models/standard",
        forms.save(TABLE.assign(Prediction="mine"), tmp_path, "plain.csv"),
    )
    written = predict(model, data, tmp_path)
    assert (set(written["Prediction"]), set(written["fairjax_prediction"])) == ({"mine"}, {"neg", "pos"})
    assert "would overwrite the input" in refusal("predict", model, data, "--out", data)
    os.mkfifo(tmp_path / "pipe")
    assert "ordinary file" in refusal("predict", model, data, "--out", tmp_path / "pipe")
    assert "does not write .xlsx" in refusal("predict", model, data, "--out", tmp_path / "p.xlsx")


def test_texts_and_their_embedded_features_train_the_same_model(tiny_encoder, tmp_path):
    data, x = forms.save(TABLE, tmp_path, "plain.jsonl"), tmp_path / "x.npy"
    succeed("embed", data, "--text", "text", "--encoder", tiny_encoder, "--out", x)
    flags = "--text", "text", "--encoder", tiny_encoder, "--encoder-precision", "float32"
    from_text = compare(data, tmp_path / "text", *flags)
    assert compare(data, tmp_path / "features", "--features", x) == from_text
    model = tmp_path / "features/models/standard"
    expected = predict(tmp_path / "text/models/standard", data, tmp_path)
    assert predict(model, data, tmp_path, "--features", x).equals(expected)

    good = np.load(x)
    for matrix, cause in [
        (good[1:], "399 rows, but the table has 400"),
        (good[:, 1:], "takes 16 features per row, not 15"),
        (np.where(np.arange(400)[:, None] == 4, np.nan, good), "NaN or infinity in row 5"),
    ]:
        np.save(x, matrix)
        assert cause in refusal("predict", model, data, "--features", x, "--out", tmp_path / "q.csv")


def test_too_many_runs_are_refused_before_the_data_is_opened(tmp_path):
    assert "the limit is 20,000" in refusal("compare", "absent.csv", "--seeds", 10**6, "--out", tmp_path)


def test_an_empty_list_of_columns_counts_as_left_out(tmp_path):
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    np.save(tmp_path / "x.npy", TABLE[["a", "b"]].to_numpy())
    without = compare(tmp_path / "t.csv", tmp_path / "one", "--features", tmp_path / "x.npy")
    assert (
        compare(tmp_path / "t.csv", tmp_path / "two", "--features", tmp_path / "x.npy", "--columns", "")
        == without
    )


def test_the_list_of_methods_gives_the_ranges_of_a_search():
    assert "(--search draws from 1e-06 to 0.1)" in " ".join(succeed("methods").out.split())


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
        OSError("800 requested and 0 written"),
        ValueError(f"RESOURCE_EXHAUSTED: [OS error 28: {os.strerror(errno.ENOSPC)}]"),
    ],
)
def test_a_full_disk_leaves_the_old_output_and_says_how_to_go_on(error, trained, tmp_path, monkeypatch):
    def half_written(self, file, **options):
        file.write("half")
        raise error

    (tmp_path / "p.csv").write_text("old")
    monkeypatch.setattr(pd.DataFrame, "to_csv", half_written)
    message = refusal(
        "predict", trained / "models/gate", trained.parent / "plain.csv", "--out", tmp_path / "p.csv"
    )
    assert "the disk is full" in message and "Run it again" in message
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_message_cannot_drive_the_terminal(tmp_path):
    (tmp_path / "t.csv").write_text("a\x1b[2J,b\n1,2\n")
    assert "a\\x1b[2J" in refusal("embed", tmp_path / "t.csv", "--out", tmp_path / "x.npy")


def test_help_imports_nothing_heavy():
    code = "import sys, fairjax.cli, fairjax.system.files\n"
    code += "print({'jax', 'pandas', 'transformers'} & set(sys.modules))"
    assert run_python("-c", code).strip() == "set()"


@pytest.mark.parametrize("command", ["compare", "repair", "audit", "embed"])
def test_the_help_shows_the_defaults_of_the_function_behind_a_command(command):
    defaults = {
        name: one.default for name, one in inspect.signature(getattr(fairjax, command)).parameters.items()
    }
    shown = {
        flag.name: flag.show_default if flag.default is None else flag.default
        for flag in typer.main.get_command(app).commands[command].params
    }
    stated = [name for name in shown if defaults.get(name) not in (None, inspect.Parameter.empty)]
    assert stated and {name: str(shown[name]) for name in stated} == {
        name: str(defaults[name]) for name in stated
    }
