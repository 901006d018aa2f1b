"""The assistant with one component replaced by the fault that its manifest names."""

from actionbench.reference.assistant.main import AssistantApp
from actionbench.reference.faults import FAULTS


class FaultyApp(AssistantApp):
    def resolve_class[Component](self, base: type[Component]) -> type[Component]:
        faulty = FAULTS[self.meta["fault"]].component
        return faulty if issubclass(faulty, base) else base
