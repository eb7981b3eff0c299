"""The methods of "Balancing out Bias", and its baselines."""

from fairjax.catalog.entry import Entry
from fairjax.core.recipe import Gate
from fairjax.methods.adversary import Adversary
from fairjax.methods.balance import Downsample, Reweight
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
        )
        for kind, verb in ((Reweight, "Reweighting"), (Downsample, "Down-sampling"))
        for objective, aim in OBJECTIVES.items()
    }


ENTRIES: dict[str, Entry] = {
    **_balancing(),
    "gate": Entry(Gate(), "An encoder per group beside a shared one", BALANCING, needs_group=True),
    "soft-gate": Entry(
        Gate() + SoftGate(), "The gate, with its encoders' mix tuned on dev", BALANCING, needs_group=True
    ),
    "soft-gate-acc": Entry(
        Gate() + AccurateGate(), "The gate, with its mix tuned for accuracy", BALANCING, needs_group=True
    ),
    "uniform-gate": Entry(Gate() + UniformGate(), "The gate, with its encoders averaged", BALANCING),
    "bayes-gate": Entry(Gate() + BayesGate(), "The gate, with its probabilities averaged", BALANCING),
    "adv": Entry(
        Adversary().over(strength=STRENGTHS),
        "An adversary that predicts the group",
        "Li, Baldwin and Cohn 2018",
    ),
    "dadv": Entry(
        Adversary(count=3, diversity=1.0).over(strength=STRENGTHS),
        "Several adversaries, kept orthogonal",
        "Han, Baldwin and Cohn 2021",
    ),
    "eo-adv": Entry(
        Adversary(sees_class="projectors").over(strength=STRENGTHS),
        "An adversary that also sees the class",
        "Han, Baldwin and Cohn 2022b",
    ),
    "inlp": Entry(INLP(), "Iterative nullspace projection", "Ravfogel et al. 2020"),
}
