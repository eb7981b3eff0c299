"""Writes the samples of a new format: python -m tests.formats.write tests/formats/N

The samples of an existing format stand for what users have on their disks. Never write them again.
"""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import fairjax
from tests.formats.own import CODE, METHOD, first_error
from tests.helpers import quick, reviews, write_encoder

TABLE = reviews(200).eval("high = b > 1").eval("low = b < 0").eval("w = b**2 + 0.5")
SETTINGS = {"width": 4, "epochs": 6, "lr": 0.03, "batch_size": 16}
# In bfloat16, the probabilities would depend on the hardware.
FULL = {"encoder_precision": "float32"}


def probabilities(model, name, rows):
    features = rows[["a", "b"]].to_numpy() if name == "features" else None
    return model.predict_proba(rows, features=features).tolist()


def assert_same_model(name, now, then, tolerance):
    """The plug-in rule of format 2 gave gains in place of probabilities, so only its decisions last."""
    assert (np.argmax(now, axis=1) == np.argmax(then, axis=1)).all(), name
    if "plug-in" not in name:
        np.testing.assert_allclose(now, then, atol=tolerance, err_msg=name)


def models_in(folder):
    paths = {path.name: path for path in [*folder.glob("results/models/*"), *folder.glob("models/*")]}
    paths |= {f"{path.parts[-3]}/{path.name}": path for path in folder.glob("results-*/models/*")}
    return {name: fairjax.load_model(path, code=CODE) for name, path in paths.items()}


def later_models(folder):
    """The kinds that formats 1 and 2 lack. A repair names the model that it asks from the samples' folder."""
    with contextlib.chdir(folder):
        models = {name: fairjax.load_model(name) for name in ("labels", "asked", "pairs", "median", "guess")}
        return {name: model.predict_proba(TABLE[:12]).tolist() for name, model in models.items()}


def write_later_models(folder, encoder):
    data = fairjax.load(TABLE, label=["high", "low"], group="gender", text="text", encoder=encoder)
    roles = {"label": "label", "group": "gender", "text": "text", "score_of": "neg", "progress": False}
    with contextlib.chdir(folder):
        quick(data, ["rw-eo"], SETTINGS, seeds=1, out="labels", **FULL)
        pairs = fairjax.load(TABLE, label="label", group="gender", text=["text", "gender"], encoder=encoder)
        quick(pairs, [], SETTINGS, seeds=1, **FULL).model("standard").save("pairs")
        stars = fairjax.load(TABLE, label=TABLE["b"].round().clip(0, 2), group="gender", columns=["a", "b"])
        quick(stars, [], SETTINGS, seeds=1, performance="mean_absolute_error").model("standard").save(
            "median"
        )
        split = np.resize(["train", "train", "dev", "test", "test_ood"], len(TABLE))
        hidden = TABLE["gender"].mask(split == "train")
        few = fairjax.load(TABLE, label="label", group=hidden, columns=["a", "b"], split=split)
        quick(few, ["plug-in"], SETTINGS, seeds=1).model("plug-in").save("guess")
        repaired = fairjax.repair(TABLE, **roles, model="models/text", threshold=0.55, encoder=encoder)
        repaired.model("thresholds").save("asked")
        facts = Path("asked/model.json")
        facts.write_text(facts.read_text().replace(f"{Path.cwd()}/", ""))
    (folder / "later.json").write_text(json.dumps(later_models(folder)))


def trim(folder):
    """Plots and pages are large, and `report` makes them again."""
    for plots in list(folder.rglob("plots")):
        shutil.rmtree(plots)
    for page in list(folder.rglob("report.html")):
        page.unlink()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    encoder = write_encoder(Path(tempfile.mkdtemp()), width=8)

    def load(**inputs):
        return fairjax.load(TABLE, label="label", group="gender", title="generated reviews", **inputs)

    names = ["ds-eo", "soft-gate", "bayes-gate", "inlp", "leace+thresholds", "mimic"]
    methods = {name: name for name in names} | {"own": METHOD}
    results = quick(
        load(columns=["a", "b", "gender"], folds=2),
        methods,
        SETTINGS,
        seeds=[7],
        metrics={"first_error": first_error},
        out=folder / "results",
    )
    others = {
        "features": load(features=TABLE[["a", "b"]].to_numpy()),
        "text": load(text="text", encoder=encoder),
        "finetuned": load(text="text", encoder=encoder, finetune=True),
    }
    for name, data in others.items():
        quick(data, [], SETTINGS, seeds=1, **FULL).model("standard").save(folder / "models" / name)
    adapted = quick(others["finetuned"], [], SETTINGS | {"finetune.lora": 2, "finetune.lr": 0.01}, seeds=1)
    adapted.model("standard").save(folder / "models" / "lora")
    people = load(text="text", encoder=encoder, identity=["high", "low"], sample_weight="w", score_of="neg")
    methods = ["cda", "strong+plug-in+ensemble", "mask"]
    quick(people, methods, SETTINGS, swap="he:she", at="fpr=0.1", out=folder / "results-people", **FULL)
    quick(
        others["text"],
        ["thresholds"],
        SETTINGS,
        performance="balanced_accuracy",
        out=folder / "results-rare",
        **FULL,
    )
    roles = {"label": "label", "score": "a", "score_of": "neg", "group": "gender", "columns": ["b"]}
    fairjax.repair(TABLE, **roles, threshold=1.5, out=folder / "results-repair", progress=False)
    expected = {name: probabilities(model, name, TABLE[:12]) for name, model in models_in(folder).items()}
    (folder / "probabilities.json").write_text(json.dumps(expected))
    TABLE[:12].to_csv(folder / "rows.csv", index=False)
    write_later_models(folder, encoder)
    trim(folder)
