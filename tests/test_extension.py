"""The walks in docs/architecture.md, followed on a copy of the package."""

import re
import shutil
import textwrap
from pathlib import Path

import fairjax
from tests.helpers import run_python
from tests.pages import read_page

USE = """
import sys
import jax, numpy as np, pytest
from scipy.special import softmax
import fairjax
from tests.helpers import quick, run_cli

assert fairjax.__file__.startswith(sys.argv[1])
data, out = fairjax.generate(600, 200, 200, width=8), sys.argv[1] + "/out"
settings = {"smooth:label_smoothing": 0.8}
results = quick(data, {"smooth": "standard", "temper": "temper"}, settings, metric="accuracy_gap", seeds=1)

rows, row = results.predictions("standard"), results.summary.iloc[0]
expected = np.ptp((rows.label == rows.prediction).groupby(rows.group).mean())
assert fairjax.metrics.accuracy_gap(rows.label, rows.prediction, rows.group) == pytest.approx(expected)
assert row.test_accuracy_gap_low <= row.test_accuracy_gap == pytest.approx(expected)
assert expected < row.test_accuracy_gap_high and "accuracy gap % ↓" in repr(results)
found = fairjax.audit(rows, label="label", prediction="prediction", group="group", limit="accuracy_gap=0.9")
assert found["limits"][0]["value"] == pytest.approx(expected)
assert fairjax.scorer("neg_accuracy_gap") and "accuracy_gap" in run_cli("metrics").out

plain, smooth = (softmax(results.logits(name), axis=-1) for name in ("standard", "smooth"))
assert np.quantile(smooth.max(axis=-1), 0.9) < 0.7 < np.quantile(plain.max(axis=-1), 0.9)

results.model("temper").save(out)
model, x = fairjax.load_model(out), data.inputs.array[data.splits[0].test]
logits = jax.jit(model.apply)(model.params, x).logits
np.testing.assert_allclose(logits, results.logits("standard")[0] / 2, atol=1e-5)
assert fairjax.export(model, out + "-onnx") < 1e-5
"""


def test_a_metric_a_setting_and_a_transform(tmp_path):
    package = shutil.copytree(Path(fairjax.__file__).parent, tmp_path / "fairjax")
    metric, field, use, transform = re.findall(
        r"```python\n(.*?)```", read_page("architecture.md"), re.DOTALL
    )

    def insert(file, before, code):
        text = (package / file).read_text("utf-8")
        assert text.count(before) == 1
        indent = before[: -len(before.lstrip())]
        (package / file).write_text(text.replace(before, textwrap.indent(code, indent) + before), "utf-8")

    insert("metrics/registry.py", "def with_role", metric)
    insert("parts/recipe.py", "    @property\n    def for_device", field)
    insert("train/step.py", "    output, collections = run_model", "import optax\n" + use)
    (package / "posthoc" / "temper.py").write_text(transform, "utf-8")
    (tmp_path / "tests").symlink_to(Path(__file__).parent)
    (tmp_path / "experiments").symlink_to(Path(__file__).parent.parent / "experiments")
    (tmp_path / "use.py").write_text(USE, "utf-8")
    run_python(tmp_path / "use.py", tmp_path)
