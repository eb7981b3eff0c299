"""The run that a two-stage method trains first."""

from dataclasses import replace

from fairjax import catalog
from fairjax.catalog.plan import apply_setting, plan_method
from fairjax.core.method import Method, Stage
from fairjax.core.parts import Combination, overrides
from fairjax.core.posthoc import PostHoc
from fairjax.core.recipe import Recipe, Training
from fairjax.system.errors import InputError


def first_stage(recipe: Recipe, method: Method) -> Recipe | None:
    """The recipe of the run that a two-stage method reads."""
    if not overrides(method, Method, "first_stage") or (stage := method.first_stage()) is None:
        return None
    if not isinstance(stage, Stage):
        raise InputError(
            f"first_stage of {method.name} must return a fairjax.Stage, not {type(stage).__name__}."
        )
    name, wanted = f"the first stage of {method.name}", Combination.of(stage.method)
    own = plan_method(name, wanted, finetune=False)
    if own.recipe.all(PostHoc):
        raise InputError(f"A post-hoc step cannot be part of {name}.")
    added = [part for part in own.recipe.parts if not isinstance(part, Training)]
    kept = [
        part
        for part in recipe.parts
        if not isinstance(part, Method | PostHoc) and not any(type(other) is type(part) for other in added)
    ]
    grid = {
        key: values for key, values in own.grid.items() if key not in catalog.BASE_GRID or key in wanted.grid
    }
    row = replace(own, recipe=Recipe(catalog.join(name, kept + added)), grid=grid)
    for key, value in stage.settings.items():
        apply_setting([row], key, value)
    if several := [key for key, values in row.grid.items() if len(values) > 1]:
        raise InputError(f"One value of {several[0]} is needed for {name}. Give it in the Stage's settings.")
    return row.recipe.with_values(row.points(None)[0])
