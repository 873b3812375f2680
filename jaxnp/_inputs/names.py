"""What the user calls the columns."""

import dataclasses

from jaxnp._inputs.arrays import Data, column_labels


@dataclasses.dataclass(frozen=True)
class SeriesName:
    """The name of a lone column, for display. All are equal, so a new one compiles nothing."""

    text: str | None = dataclasses.field(default=None, compare=False)

    @staticmethod
    def of(value: Data) -> "SeriesName":
        """That of a pandas or polars series, or of a frame of one column."""
        names = column_labels(value) if hasattr(value, "columns") else [getattr(value, "name", "")]
        name = names[0] if names and len(names) == 1 else None
        return SeriesName(name if isinstance(name, str) and name else None)


UNNAMED = SeriesName()


def numbered_names(stem: str, count: int) -> tuple[str, ...]:
    """For columns that have none: `x` alone, or `x0`, `x1`, ..."""
    return (stem,) if count == 1 else tuple(f"{stem}{j}" for j in range(count))
