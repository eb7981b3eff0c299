"""The methods of "Balancing out Bias", and its baselines."""

from functools import partial

from fairjax.catalog.entry import Entry
from fairjax.methods.adversary import Adversary
from fairjax.methods.balance import Downsample, Reweight
from fairjax.parts.recipe import Gate
from fairjax.posthoc.inlp import INLP
from fairjax.posthoc.soft_gate import AccurateGate, BayesGate, SoftGate, UniformGate

BALANCING = "Han, Baldwin and Cohn 2022"
STRENGTHS = (0.3, 1.0, 3.0)
OBJECTIVES = {
    "bd": "equally likely groups",
    "cb": "equally likely groups within each class",
    "jb": "equally likely class-by-group cells",
    "eo": "equal opportunity",
    "skew": "a chosen share for each class's largest group",
}


def _balancing() -> dict[str, Entry]:
    return {
        f"{kind.name}-{objective}": Entry(
            kind(objective).over(skew=(0.3, 0.4, 0.5)) if objective == "skew" else kind(objective),
            f"{verb} for {aim}",
            BALANCING,
            uses_groups=kind is Downsample,
            effect=f"{'reweights' if kind is Reweight else 'down-samples'} the training rows for {aim}",
        )
        for kind, verb in ((Reweight, "Reweighting"), (Downsample, "Down-sampling"))
        for objective, aim in OBJECTIVES.items()
    }


_grouped = partial(Entry, uses_groups=True)

ENTRIES: dict[str, Entry] = {
    **_balancing(),
    "gate": _grouped(
        Gate(),
        "An encoder per group beside a shared one",
        BALANCING,
        needs_group=True,
        effect="gives each group a part of the network",
    ),
    "soft-gate": _grouped(
        Gate() + SoftGate(), "The gate, with its encoders' mix tuned on dev", BALANCING, needs_group=True
    ),
    "soft-gate-acc": _grouped(
        Gate() + AccurateGate(), "The gate, with its mix tuned for accuracy", BALANCING, needs_group=True
    ),
    "uniform-gate": _grouped(Gate() + UniformGate(), "The gate, with its encoders averaged", BALANCING),
    "bayes-gate": _grouped(Gate() + BayesGate(), "The gate, with its probabilities averaged", BALANCING),
    "adv": _grouped(
        Adversary().over(strength=STRENGTHS),
        "An adversary that predicts the group",
        "Li, Baldwin and Cohn 2018",
    ),
    "dadv": _grouped(
        Adversary(count=3, diversity=1.0).over(strength=STRENGTHS),
        "Several adversaries, kept orthogonal",
        "Han, Baldwin and Cohn 2021",
    ),
    "eo-adv": _grouped(
        Adversary(sees_class="networks").over(strength=STRENGTHS),
        "An adversary that also sees the class",
        "Han, Baldwin and Cohn 2022b",
    ),
    "inlp": _grouped(INLP(), "Iterative nullspace projection", "Ravfogel et al. 2020"),
}
