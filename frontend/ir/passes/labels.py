"""Schemas for the accesses that passes make, so that `ixir.index` stands once for each access of the user's."""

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
    """The schema, with the attribute of the traced schema and source that it carries out."""
    return _Labelled(**{part.name: getattr(schema, part.name) for part in fields(Schema)}, traced=traced)


def unlabelled(schema: Schema) -> Schema:
    """The schema with an empty attribute, which emitters leave out."""
    return labelled(schema, None)
