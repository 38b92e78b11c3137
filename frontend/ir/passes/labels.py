"""Labels for the accesses that passes emit, so that each access of the user's has one `ixir.index` attribute."""

from __future__ import annotations

from dataclasses import dataclass, fields

from ixir.frontend.ir.graph import Shape
from ixir.frontend.ir.primitives import Schema


@dataclass(frozen=True)
class _Labelled(Schema):
    traced: tuple[Schema, Shape] | None = None

    def attribute(self, source: Shape) -> dict[str, list[int]]:
        return self.traced[0].attribute(self.traced[1]) if self.traced else {}


def labelled(schema: Schema, traced: tuple[Schema, Shape] | None) -> Schema:
    """Return the schema, with the attribute of the traced access that it implements: a schema and a source's shape."""
    return _Labelled(**{part.name: getattr(schema, part.name) for part in fields(Schema)}, traced=traced)


def unlabelled(schema: Schema) -> Schema:
    """Return the schema with an empty attribute, which emitters leave out."""
    return labelled(schema, None)
