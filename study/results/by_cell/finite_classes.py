"""The finite classes that a study has listed, with each member in turn as the teacher."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from study.results.by_cell.cells import Cell, group_cells
from study.results.by_trial.columns import Row
from study.settings.dotted import Settings
from study.settings.sections.train import is_listing
from study.store.formats import ClassListing

_DEFINING = ("learner.", "data.dim", "train.compared_length")  # the settings that decide a class


@dataclass(frozen=True)
class ListedClass:
    where: Settings  # what tells it from the study's other classes
    listing: ClassListing
    compared_length: int

    @property
    def sufficient_lengths(self) -> Counter[int]:
        """Count the teachers by the T that they need before every member that fits generalizes."""
        return Counter(len(self.listing.worst[kind]) + 1 for kind in self.listing.kinds)

    def weights(self, member: int) -> str:
        """Spell a member's weights, as in "mixers.0.Lambda.weight=[[1, 0], [0, -1]] ..."."""
        values, parts = self.listing.values, []
        sizes = [math.prod(shape) for shape in self.listing.shapes.values()]
        digits = iter(np.unravel_index(member, [len(values)] * sum(sizes)))
        for (name, shape), size in zip(self.listing.shapes.items(), sizes, strict=True):
            numbers = np.reshape([f"{values[next(digits)]:g}" for _ in range(size)], shape)
            parts.append(f"{name}={numbers.tolist()}".replace("'", ""))
        return " ".join(parts)

    def rows(self) -> Iterator[Row]:
        """Yield a row of members.csv for each member."""
        for member, kind in enumerate(self.listing.kinds):
            worst, errors = self.listing.worst[kind], self.listing.errors[kind]
            row = self.where | {"member": member, "weights": self.weights(member)}
            row["sufficient_length"] = len(worst) + 1
            for T, (rival, error) in enumerate(zip(worst, errors, strict=True), 1):
                row |= {f"worst_at_{T}": rival, f"nmse_at_{T}": error}
            yield row


def listed_classes(cells: list[Cell]) -> list[ListedClass]:
    """Return each listed class once. All its records hold one listing, whatever teacher and T."""
    listed = [cell for cell in cells if any(map(is_listing, cell.rows))]
    listings = {cell: record.census for cell in listed for record in cell.records if record.census}
    keys = dict.fromkeys(k for cell in listings for k in cell.settings if k.startswith(_DEFINING))
    varied = [key for key in keys if len(group_cells(listings, [key])) > 1]
    return [
        ListedClass(cell.select(varied), listings[cell], cell.settings["train.compared_length"])
        for cell, *_ in group_cells(listings, varied).values()
    ]
