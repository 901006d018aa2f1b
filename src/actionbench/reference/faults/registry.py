"""The fault registry. A fault is a subclass that replaces one component of the assistant."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class FaultDefinition:
    name: str
    check: str
    """The id of the check that must detect the fault."""
    description: str
    component: type

    @property
    def candidate_only(self) -> bool:
        """Whether its check compares revisions, and so needs a fault-free baseline."""
        return self.check in ("latency", "memory", "energy", "stability", "eval-replay")


FAULTS: dict[str, FaultDefinition] = {}


def register_fault[FaultClass: type](name: str, check: str) -> Callable[[FaultClass], FaultClass]:
    """Register a class as a fault. The first line of its docstring is the description."""

    def register_class(component: FaultClass) -> FaultClass:
        description = (component.__doc__ or "").split("\n")[0]
        FAULTS[name] = FaultDefinition(name, check, description, component)
        return component

    return register_class
