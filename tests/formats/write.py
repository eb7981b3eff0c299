"""Writes the samples of a new format: python -m tests.formats.write tests/formats/N

The samples of an existing format stand for what users have on their disks. Never write them again.
"""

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
    # These are large, and `report` makes them again.
    for results in folder.glob("results*"):
        shutil.rmtree(results / "plots")
        (results / "report.html").unlink()
