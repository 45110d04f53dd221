"""One entry to communication, for scored tissue and for dissociated cells."""

from typing import Any

from assaykit.activity.downstream.cell_communication import CellCommunication, cell_communication
from assaykit.activity.downstream.scores import recorded_counts, recorded_reading, scoring_record
from assaykit.activity.downstream.slides import Geometry
from assaykit.activity.downstream.spatial_communication import (
    SpatialCommunication,
    spatial_communication,
)
from assaykit.errors import UsageError

_FOR_CELLS = ("label", "case", "control", "group_by", "signature", "lambda_")


def communication(
    data: Any, expression: Any = None, *, cell_type: str, **options: Any
) -> SpatialCommunication | CellCommunication:
    """Find which cell types signal to which, and by what protein.

    A result of ``spots`` goes to :func:`spatial_communication`. Counts, or a result of ``cells``,
    go to :func:`cell_communication`. ``options`` are that function's.

    Examples
    --------
    >>> from assaykit.activity.downstream import simulate
    >>> tissue = simulate.contacts()
    >>> communication(tissue.scores, tissue.counts, cell_type="cell_type").table["sender"][0]
    'Fibroblast'
    """
    options = {name: value for name, value in options.items() if value is not None}
    if isinstance(data, list | tuple) and len(data) == 1:
        (data,) = data
    record = scoring_record(data)
    command, has_geometry = record.get("command"), options.keys() & Geometry.__annotations__
    if command == "activity spots" or (has_geometry if record else expression is not None):
        _refuse(options, _FOR_CELLS, "is for dissociated cells, and these are scores over tissue.")
        return spatial_communication(data, expression, cell_type=cell_type, **options)
    _refuse(options, has_geometry, "needs scores over tissue. Run `assaykit activity spots` first.")
    if record:
        data = recorded_counts(record) if expression is None else expression
        paths = record.get("paths", {})
        signature = paths.get("signature") or record["published_signature"]
        if "signature" not in options and not signature:
            raise UsageError("These scores do not record their signatures. Give them as signature.")
        earlier = {"signature": signature, "samples": paths.get("samples")}
        earlier |= {} if "signature" in options else {"lambda_": record["lambda"]}
        options = earlier | options | recorded_reading(record, options)
    return cell_communication(data, cell_type=cell_type, **options)


def _refuse(options: dict[str, Any], names: Any, reason: str) -> None:
    for name in names:
        if name in options:
            raise UsageError(f"--{name.strip('_').replace('_', '-')} {reason}")
