"""The user's code that stored runs and saved models need. It comes from the caller, never from a folder."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import flax.linen as nn

from fairjax.model.body import Body, class_of, is_module_class
from fairjax.model.predictor import Predictor, are_alike
from fairjax.model.transforms import Transform, UserStep
from fairjax.parts.posthoc import PostHoc
from fairjax.parts.settings import Combination, as_plain, member
from fairjax.parts.wrappers import Module, module
from fairjax.system.compiled import new_revision
from fairjax.system.errors import InputError, blaming


def missing_code(what: str, name: str) -> InputError:
    return InputError(
        f"This needs the code of {what}, and fairjax never runs code from a folder. Pass code=[{name}] in "
        f"Python, or --code package.module:{name} on the command line."
    )


@dataclass(frozen=True, eq=False)
class Code:
    """Modules, post-hoc steps and metrics, which are found by their names."""

    items: tuple[Any, ...] = ()
    revision: str = field(default_factory=new_revision)

    @staticmethod
    def of(*given: Any) -> "Code":
        """Collect code from classes, instances, parts, sums, functions, and lists or mappings of those."""

        def flat(item: Any) -> Iterable[Any]:
            if isinstance(item, Combination | list | tuple):
                inside = item.parts if isinstance(item, Combination) else item
                return [one for inner in inside for one in flat(inner)]
            if isinstance(item, nn.Module):
                return module(item).parts
            if isinstance(item, str):
                raise InputError(f"code takes the class or function itself, not its name, {item!r}.")
            return [] if item is None else [item]

        return Code(tuple(flat(given)))

    def metric(self, name: str) -> Callable[..., Any] | None:
        for item in self.items:
            if isinstance(item, Mapping) and name in item:
                return item[name]
        return next((item for item in self.items if getattr(item, "__name__", None) == name), None)

    def step(self, name: str, class_name: str, values: Mapping[str, Any]) -> PostHoc:
        kinds = {id(item): item if isinstance(item, type) else type(item) for item in self.items}
        found = [
            i for i in self.items if issubclass(kinds[id(i)], PostHoc) and kinds[id(i)].__name__ == class_name
        ]
        if not found:
            raise missing_code(f"the post-hoc step {name}", class_name)
        item, values = found[0], {field: as_plain(value) for field, value in values.items()}
        unsaved = [one.name for one in fields(item) if one.name not in values]
        if len({kinds[id(one)] for one in found}) > 1 or (unsaved and len(set(map(id, found))) > 1):
            raise InputError(
                f"The code has several steps called {class_name}, and cannot tell which {name} was."
            )
        if unsaved and isinstance(item, type):
            raise InputError(
                f"The field {unsaved[0]} of {name} could not be stored. Pass the step itself, not its class."
            )
        with blaming(f"The step {name}, given its stored settings,"):
            return item(**values) if isinstance(item, type) else member(item, "with_values")(values)

    def completed(self, predictor: Predictor) -> Predictor:
        """Return the predictor with its code, which must give what it gave in training."""
        if not predictor.user_code:
            return predictor
        if body := predictor.body:
            predictor = predictor.with_network(
                body=replace(body, code=self._module(body), revision=self.revision)
            )

        def with_code(step: Transform) -> Transform:
            if not isinstance(step, UserStep):
                return step
            found = self.step(step.name, step.class_name, dict(step.values))
            return replace(step, code=found, revision=self.revision)

        predictor = predictor.replace(transforms=tuple(map(with_code, predictor.transforms)))
        code = " and ".join(one.class_name for one in predictor.user_code)
        with blaming(f"The code of {code} does not fit the stored weights and settings: it"):
            now = predictor.probed()
        if not are_alike(now, predictor.probe):
            raise InputError(
                f"The code of {code} is not the one that this model was trained with: it gives other results "
                "from the same weights. Pass the code as it was, or train again. If a module was given a "
                "function or a type as an argument, pass the result of fairjax.module."
            )
        return predictor

    def _module(self, body: Body) -> Callable[..., nn.Module]:
        codes = [item.function if isinstance(item, Module) else item for item in self.items]
        modules = [code for code in codes if is_module_class(class_of(code))]
        # A lone module may have been renamed since. The probe tells whether it is the right one.
        named = [code for code in modules if class_of(code).__name__ == body.class_name]
        if not named and len(modules) != 1:
            raise missing_code(f"the module {body.name}", body.class_name)
        return (named or modules)[0]
