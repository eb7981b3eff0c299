"""The methods that run when the user names none, and those that are preferred when dev cannot tell."""

from collections.abc import Sequence

RELEASED = ("standard", "rw-eo", "leace", "thresholds", "gate+rw-eo")
# The last is the one before it without the rule, so that the rule is not credited with better training.
WITH_GROUPS = (*RELEASED, "strong+plug-in+ensemble", "strong+ensemble")
WITH_IDENTITIES = ("standard", "rw-eo", "rw-jb", "strong+plug-in+ensemble", "strong+ensemble")

# By mean rank on the dev rows in docs/replications/corpora.md. A method that is not here follows them all.
PREFERRED = (
    *("strong+plug-in", "strong+plug-in+ensemble", "fairbatch", "thresholds", "leace", "rw-skew", "mimic"),
    *("gap-penalty", "plug-in", "gate+rw-eo", "rw-eo", "adv", "dadv", "eo-adv", "group-dro", "ds-skew"),
    *("soft-gate", "rw-jb", "fair-scl", "inlp", "mindiff", "ds-eo", "dfr", "bayes-gate", "uniform-gate"),
    *("cda", "ds-jb", "strong", "strong+ensemble", "standard"),
)


def default_methods(newer: bool, has_groups: bool, has_identities: bool) -> tuple[str, ...]:
    if not newer:
        return RELEASED
    both = (*WITH_GROUPS, *WITH_IDENTITIES * has_identities)
    return tuple(dict.fromkeys(both)) if has_groups else WITH_IDENTITIES


def terms_of(name: str) -> list[str]:
    return sorted(term.strip().lower() for term in name.split("+"))


def preference(terms: Sequence[str]) -> int:
    """Lower is preferred."""
    listed = list(map(terms_of, PREFERRED))
    return listed.index(sorted(terms)) if sorted(terms) in listed else len(listed)
