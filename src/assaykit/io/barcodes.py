"""What a TCGA barcode says about its sample."""

import re
from collections.abc import Iterable

import pandas as pd

# R rewrites the dashes as dots. The fields after the patient are optional.
BARCODE = re.compile(
    r"^TCGA[-._](?P<tss>[A-Z0-9]{2})[-._](?P<participant>[A-Z0-9]{4})"
    r"(?:[-._](?P<sample_type>\d\d)[A-Z]?"
    r"(?:[-._]\d\d[A-Z]?(?:[-._](?P<plate>[A-Z0-9]{4}))?)?)?(?![A-Z0-9])"
)
# By the first digit of the sample type: 01-09, 10-19 and 20-29.
CLASSES = {"0": "tumour", "1": "normal", "2": "control"}


def parse_barcodes(samples: Iterable[object]) -> pd.DataFrame:
    """Read the site, patient, sample type, class and plate from TCGA barcodes.

    Parameters
    ----------
    samples
        Sample names. Dots may stand for dashes, and barcodes may stop after any field.

    Returns
    -------
    A table of text indexed by name, with columns ``tss`` (tissue source site), ``patient``,
    ``sample_type``, ``class`` (tumour, normal or control) and ``plate``. What a name does not
    hold is missing.

    Examples
    --------
    >>> parse_barcodes(["TCGA.A8.A07B.11A.11R.A00Z.07"]).iloc[0].tolist()
    ['A8', 'TCGA-A8-A07B', '11', 'normal', 'A00Z']
    """
    names = pd.Index(list(samples))
    rows = []
    for name in names:
        found = BARCODE.match(str(name).strip().upper())
        site, participant, kind, plate = found.groups() if found else [None] * 4
        patient = f"TCGA-{site}-{participant}" if found else None
        rows.append((site, patient, kind, CLASSES.get(kind[0]) if kind else None, plate))
    columns = ["tss", "patient", "sample_type", "class", "plate"]
    return pd.DataFrame(rows, index=names, columns=columns, dtype=object)
