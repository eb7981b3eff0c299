"""A researcher's notebook with every kind of part in it, and edits to it."""

import importlib
import sys
from pathlib import Path

import fairjax
from fairjax.reporting import plots
from tests.helpers import QUICK

LIBRARY = "def gap(hidden):\n    return (hidden**2).mean()\n"
CELLS = """
import flax.linen as nn, jax, jax.numpy as jnp, numpy as np, optax
import fairjax, own_losses as losses

SCALE, KEPT, LEAN, TABLE = 1.0, 500, 1.0, np.zeros(20_000, "f")
schedule, optimiser, layer = optax.linear_schedule(0.0, 1.0, 10), optax.sgd(0.1), {"width": 6}

def helper(x): return x.mean()

@jax.jit
def scaled(x): return SCALE * x

@jax.custom_vjp
def reverse(x): return x
reverse.defvjp(lambda x: (x, None), lambda _, g: (-g,))

def term(batch, output, step):
    hidden = output.hidden
    value = losses.gap(hidden) + helper(hidden) + scaled(hidden[:, 0]).mean() + reverse(hidden[:, 1]).mean()
    return 0.1 * (schedule(step.count) * value + batch.mean(jnp.asarray(TABLE)[batch.index] * hidden[:, 2]))

class Body(nn.Module):
    @nn.compact
    def __call__(self, x, train): return nn.tanh(nn.Dense(4)(nn.Dense(layer["width"])(x)))

class Fewer(fairjax.Method):
    def select_rows(self, rows, setup, rng): return rows.take(np.arange(600) % KEPT)
    def init(self, rows, setup, key): return jnp.zeros(2)
    def update(self, step, batch, output, gradient): return step.state + batch.y.mean(axis=0)
    def summarise(self, state): return {"seen": state[0]}

class Lean(fairjax.PostHoc):
    def fit(self, model): return fairjax.Adjustment(offsets=[0, LEAN])

def errors(y, probabilities, group): return np.mean(probabilities.argmax(axis=1) != y)

mine = fairjax.penalty(term) + fairjax.module(Body) + fairjax.optimizer(lambda: optimiser) + Fewer() + Lean()
"""
# Each is made after those before it.
EDITS = {
    "a function in one's own installed module": None,
    "a helper, defined again": "def helper(x): return x.max()",
    "a global that a jitted helper reads": "SCALE = 5.0",
    "a custom_vjp rule": "reverse.defvjp(lambda x: (x, None), lambda _, g: (3 * g,))",
    "a captured schedule": "schedule = optax.linear_schedule(1.0, 0.5, 10)",
    "a captured optimiser": "optimiser = optax.sgd(0.03)",
    "a captured width": "layer['width'] = 3",
    "one entry of a large array, in place": "TABLE[300] = 500",
    "what a hook on the host reads": "KEPT = 400",
    "summarise": "Fewer.summarise = lambda self, state: {'seen': state[1]}",
    "a post-hoc step": "LEAN = -1.0",
    "a metric": "def errors(y, probabilities, group): return np.mean(probabilities[:, 0])",
}
TRAIN_NOTHING = ("summarise", "a post-hoc step", "a metric")


class Notebook:
    def __init__(self, folder):
        self.library, self.scope = Path(folder) / "dist-packages" / "own_losses.py", {"__name__": "notebook"}
        self.library.parent.mkdir(parents=True)
        self.library.write_text(LIBRARY)
        sys.path.insert(0, str(self.library.parent))
        sys.modules.pop("own_losses", None)
        exec(CELLS, self.scope)

    def edit(self, name):
        if EDITS[name] is None:
            self.library.write_text(LIBRARY.replace("(hidden**2).mean()", "3 * abs(hidden).mean()"))
            importlib.reload(sys.modules["own_losses"])
        else:
            exec(EDITS[name], self.scope)

    def compare(self, out):
        """Its own runs' figures, and whether anything was trained."""
        data = fairjax.generate(train=600, dev=200, test=200, width=8)
        results = fairjax.compare(
            data,
            {"standard": self.scope["mine"]},
            settings={"batch_size": QUICK["batch_size"], "epochs": 2},
            metrics={"errors": self.scope["errors"]},
            seeds=1,
            out=out,
            progress=False,
        )
        figures = results.runs[["test_loss_gap", "test_errors", "fewer.seen"]].iloc[0].tolist()
        saved = fairjax.load_model(results.model_folder("standard"), module=self.scope["Body"])
        return [*figures, *saved.predict_proba(data.inputs.array[:3])[:, 0]], "training" in results.timings


def from_scratch(folder, edits, out):
    """For a process that has run none of this code before."""
    plots.PLOTS.clear()  # drawing is slow, and tested elsewhere
    notebook = Notebook(folder)
    for name in edits:
        notebook.edit(name)
    return notebook.compare(out)
