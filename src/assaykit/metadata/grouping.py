"""Groups of samples that must stay on one side of a split: same text, near copy or project."""

import re

import numpy as np
import pandas as pd

from assaykit.metadata.text import is_placeholder, whole_number

MAX_GROUP_SHARE = 0.05
MAX_UID_GAP = 100
INFERRED = "~"
_UID = r"^(?:SAMN|uid:)?(\d{1,12})(?:\.0)?$"
_TIDY = re.compile(r"[A-Z]+\d+")
_LINK = re.compile(r"^(?:UID:)?(\d+)$")


def project_names(cells: pd.Series, *, bioproject: bool = False) -> pd.Series:
    """Tidy cells that each name some projects, joined by semicolons."""

    codes, distinct = pd.factorize(cells)
    # Among BioProjects, a link without a label holds the number that follows PRJNA.
    has_links = bioproject and any(re.match("(?i)PRJ|uid:", cell) for cell in distinct)

    def tidy(cell: str) -> str:
        if _TIDY.fullmatch(cell):
            return cell
        parts = re.split("[;,]" if bioproject else ";", whole_number(cell))
        names = {" ".join(part.upper().split()).lstrip(INFERRED) for part in parts}
        if has_links:
            names = {_LINK.sub(r"PRJNA\1", name) for name in names}
        return ";".join(sorted(name for name in names if not is_placeholder(name)))

    return pd.Series(np.array([tidy(cell) for cell in distinct], object)[codes], cells.index)


def inferred_projects(records: pd.DataFrame) -> pd.Series:
    """Stand-ins for a project: a run of close BioSample UIDs, or else the submitting centre."""
    absent = pd.Series("", records.index, object)
    uids = records.get("uid", absent).str.extract(_UID)[0]
    accessions = records["accession"][~records["accession"].str.isdecimal()]
    uids = uids.where(uids.notna(), accessions.str.extract(_UID)[0]).dropna()
    uids = uids.astype(np.int64).sort_values()
    firsts = uids.groupby((uids.diff() > MAX_UID_GAP).cumsum()).transform("min")
    centres = project_names(records.get("center_name", absent).str.replace(";", ","))
    names = centres.where(centres == "", INFERRED + centres)
    names.loc[firsts.index] = f"{INFERRED}UIDs from " + firsts.astype(str).astype(object)
    return names


def project_links(projects: np.ndarray) -> pd.DataFrame:
    """A ``row`` and a ``project`` for every project of every sample."""
    links = pd.DataFrame(
        {"row": np.arange(len(projects)), "project": pd.Series(projects, dtype=object)}
    )
    links = links[links["project"] != ""]
    several = np.array([";" in name for name in links["project"]], bool)
    spread = links[several].assign(project=links["project"][several].map(lambda n: n.split(";")))
    return pd.concat([links[~several], spread.explode("project")], ignore_index=True)


def capped_groups(
    components: np.ndarray, projects: np.ndarray, *, cap: float, weights: np.ndarray | None = None
) -> np.ndarray:
    """Join text components through their projects, smallest project first, ties by name.

    Generic texts such as "blood" would chain most projects into one group. So a project takes in
    a group that it shares with others only while the result weighs at most ``cap``. What belongs
    to a stated project alone is always joined, however large that project is.

    >>> projects = np.array(["A", "A", "B", "B", "C"], object)
    >>> capped_groups(np.array([0, 1, 1, 2, 3]), projects, cap=3)
    array([0, 0, 0, 1, 2])
    """
    components = pd.factorize(components)[0]
    links = project_links(projects)
    links["component"] = components[links["row"]]
    code, names = pd.factorize(links["project"], sort=True)
    held = pd.DataFrame({"project": code, "component": links["component"]}).drop_duplicates()
    held = held.sort_values(["project", "component"])
    members = np.split(held["component"].to_numpy(), np.cumsum(np.bincount(held["project"]))[:-1])
    size = np.bincount(components, weights).tolist()
    shared = (np.bincount(held["component"], minlength=len(size)) > 1).tolist()
    parent = list(range(len(size)))

    def root(node: int) -> int:
        while parent[node] != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    for project in np.argsort(np.bincount(code), kind="stable"):
        roots = dict.fromkeys(map(root, members[project].tolist()))
        is_stated = not names[project].startswith(INFERRED)
        first, *others = sorted(roots, key=lambda node: (shared[node], size[node]))
        if not is_stated and sum(size[node] for node in roots) > cap:
            continue
        for node in others:
            if size[first] + size[node] <= cap or not shared[node]:
                parent[node], size[first] = first, size[first] + size[node]
                shared[first] |= shared[node]
    roots_of = np.array([root(node) for node in range(len(size))], np.int64)
    return pd.factorize(roots_of[components])[0]
