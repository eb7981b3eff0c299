"""The methods that run when the user names none, and those that are preferred when dev cannot tell."""

from collections.abc import Sequence

# The last is the one before it without the rule, so that the rule is not credited with better training.
STRONG = ("strong+plug-in+ensemble", "strong+ensemble")
WITH_GROUPS = ("standard", "rw-eo", "leace", "thresholds", "gate+rw-eo", *STRONG)
WITH_IDENTITIES = ("standard", "rw-eo", "rw-jb", *STRONG)
WITHOUT_TRAINING_GROUPS = ("standard", "afr", "dfr", "thresholds", *STRONG)
WITH_TERMS = "strong+mask+plug-in+ensemble"

# By mean rank on the dev rows of experiments/corpora.toml. docs/replications/corpora.md gives the exceptions.
PREFERRED = (
    *("strong+plug-in+ensemble", WITH_TERMS, "thresholds", "leace", "gate+rw-eo", "adv", "soft-gate"),
    *("rw-eo", "rw-jb", "ds-eo", "inlp", "strong+ensemble", "standard", "dmix-cross", "mixup", "dmix"),
    "dmix-same",
)


def default_methods(
    has_groups: bool, has_identities: bool, has_terms: bool, in_training: bool = True
) -> list[str]:
    """Return the default methods. `in_training` says that some training rows have a group."""
    with_groups = WITH_GROUPS if in_training else WITHOUT_TRAINING_GROUPS
    methods = [*(with_groups if has_groups else ()), *(WITH_IDENTITIES if has_identities else ())]
    return list(dict.fromkeys([*methods, WITH_TERMS] if has_terms else methods))


def terms_of(name: str) -> list[str]:
    return sorted(term.strip().lower() for term in name.split("+"))


def preference(terms: Sequence[str]) -> int | None:
    """Return a method's place, where lower is preferred. One that was never ranked has none."""
    listed = list(map(terms_of, PREFERRED))
    return listed.index(sorted(terms)) if sorted(terms) in listed else None
