"""The kinds of place in which Python code keeps state, each read and written as a dictionary."""

from collections import deque
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from operator import is_
from types import CellType, MemberDescriptorType, ModuleType
from typing import Any

from torch import nn

Contents = dict[Any, Any]

# torch's own records in a module. Its weights and its layers get holders of their own.
BOOKKEEPING = {*vars(nn.Module()), "_flat_weights", "_flat_weight_refs"}


class Holder:
    """Reads and writes one place that holds state. `saved` is what it held at first."""

    def __init__(self, target: Any) -> None:
        self.target = target
        self.saved = self.read()

    def read(self) -> Contents:
        raise NotImplementedError

    def write(self, contents: Contents) -> None:
        raise NotImplementedError

    def changed(self, thorough: bool = False) -> bool:
        now, saved = self.read(), self.saved
        return not (all(map(is_, now.values(), saved.values())) and list(now) == list(saved))

    def views(self) -> list[Collection[Any]]:
        """Return live views that show any change and are quicker to compare, if it has such."""
        return []

    def restore(self) -> None:
        self.write(self.saved)


class Items(Holder):
    """The entries of a dictionary."""

    def read(self) -> Contents:
        return dict(self.target.items())

    def views(self) -> list[Collection[Any]]:
        return [self.target.keys(), self.target.values()] if type(self.target) is dict else []

    def write(self, contents: Contents) -> None:
        self.target.clear()
        for key, x in contents.items():
            self.target[key] = x


class Elements(Holder):
    """The elements of a list or a deque, by index."""

    def read(self) -> Contents:
        return dict(enumerate(self.target))

    def views(self) -> list[Collection[Any]]:
        return [self.target]

    def write(self, contents: Contents) -> None:
        self.target.clear()
        self.target.extend(contents.values())


class Members(Holder):
    """The members of a set, as keys."""

    def read(self) -> Contents:
        return dict.fromkeys(self.target)

    def views(self) -> list[Collection[Any]]:
        return [self.target]

    def changed(self, thorough: bool = False) -> bool:
        return bool(self.saved.keys() != self.target)

    def write(self, contents: Contents) -> None:
        self.target.clear()
        self.target.update(contents)


@cache
def _slots(kind: type) -> dict[str, MemberDescriptorType]:
    slotted = (vars(base) for base in kind.__mro__ if "__slots__" in vars(base))
    return {k: x for base in slotted for k, x in base.items() if type(x) is MemberDescriptorType}


class Attributes(Holder):
    """The attributes of an object, whether in its `__dict__` or in slots."""

    def __init__(self, target: Any) -> None:
        self.slots = _slots(type(target))  # type: ignore[arg-type]
        self.ignored = BOOKKEEPING if isinstance(target, nn.Module) else ()
        super().__init__(target)

    def read(self) -> Contents:
        held = getattr(self.target, "__dict__", {})
        contents = {name: x for name, x in held.items() if name not in self.ignored}
        for name, slot in self.slots.items():
            with suppress(AttributeError):
                contents[name] = slot.__get__(self.target)
        return contents

    def views(self) -> list[Collection[Any]]:
        held = getattr(self.target, "__dict__", None)
        return [] if held is None or self.slots else [held.keys(), held.values()]

    def write(self, contents: Contents) -> None:
        for name in self.read().keys() - contents.keys():
            if name in self.slots:
                self.slots[name].__delete__(self.target)
            else:
                del vars(self.target)[name]
        for name, x in contents.items():
            if name in self.slots:
                self.slots[name].__set__(self.target, x)
            else:
                vars(self.target)[name] = x


class ClassAttributes(Holder):
    def read(self) -> Contents:
        return {name: x for name, x in vars(self.target).items() if not name.startswith("__")}

    def views(self) -> list[Collection[Any]]:
        return [vars(self.target).keys(), vars(self.target).values()]

    def write(self, contents: Contents) -> None:
        now = self.read()
        for name in now.keys() - contents.keys():
            delattr(self.target, name)
        for name, x in contents.items():
            if name not in now or now[name] is not x:
                setattr(self.target, name, x)


class Global(Holder):
    """Holds a global variable, which need not exist yet. An imported module is no state."""

    def __init__(self, namespace: dict[str, Any], name: str) -> None:
        self.name = name
        super().__init__(namespace)

    def read(self) -> Contents:
        if self.name not in self.target or isinstance(self.target[self.name], ModuleType):
            return {}
        return {"value": self.target[self.name]}

    def write(self, contents: Contents) -> None:
        if contents:
            self.target[self.name] = contents["value"]
        else:
            self.target.pop(self.name, None)


class Cell(Holder):
    """Holds a variable of a closure."""

    target: CellType

    def read(self) -> Contents:
        try:
            return {"value": self.target.cell_contents}
        except ValueError:
            return {}

    def write(self, contents: Contents) -> None:
        if contents:
            self.target.cell_contents = contents["value"]
        else:
            del self.target.cell_contents


class Hooks(Holder):
    """The hooks around a module's `forward`, which a library may add on its first call."""

    def read(self) -> Contents:
        before, after = self.target._forward_pre_hooks, self.target._forward_hooks
        return {(i, key): x for i, hooks in enumerate((before, after)) for key, x in hooks.items()}

    def views(self) -> list[Collection[Any]]:
        return [self.target._forward_pre_hooks, self.target._forward_hooks]

    def write(self, contents: Contents) -> None:
        for i, hooks in enumerate((self.target._forward_pre_hooks, self.target._forward_hooks)):
            hooks.clear()
            hooks.update({key: x for (j, key), x in contents.items() if j == i})


def container_holder(x: object) -> Holder | None:
    if isinstance(x, dict):
        return Items(x)
    if isinstance(x, list | deque):
        return Elements(x)
    return Members(x) if isinstance(x, set) else None
