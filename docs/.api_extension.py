"""Adjust what mkdocstrings collects for the API reference."""

import griffe


class HideDefaults(griffe.Extension):
    """A dataclass keeps its defaults as class attributes, which would repeat the parameters."""

    def on_class_members(self, *, node, cls, **kwargs):
        for name in getattr(getattr(node, "obj", None), "__dataclass_fields__", ()):
            cls.members.pop(name, None)
