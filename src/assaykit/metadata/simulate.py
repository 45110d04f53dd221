"""Simulated sample records whose true hosts are known, with the faults of real ones."""

import numpy as np
import pandas as pd

_SHARED_SOURCES = ("feces", "blood", "wound", "urine", "nasal swab", "lung")
_WORDS = {
    "human": {
        "host": (
            *("Homo sapiens",) * 12,
            *("homo sapiens", "Human", "Human, Homo sapiens", "Homo_sapiens", "Hono sapiens"),
        ),
        "source": (
            *("sputum", "blood culture", "cerebrospinal fluid", "catheter tip", "throat swab"),
            *(
                "bronchoalveolar lavage",
                "stool",
                "midstream urine",
                "surgical wound",
                "dental plaque",
            ),
            *(
                "tracheal aspirate",
                "diabetic foot ulcer",
                "rectal screening swab",
                "abscess drainage",
            ),
        ),
        "setting": (
            *("hospital patient", "intensive care unit", "outpatient clinic", "neonatal ward"),
            *(
                "nursing home resident",
                "cystic fibrosis cohort",
                "returning traveller",
                "dialysis unit",
            ),
        ),
    },
    "not_human": {
        "host": (
            *(
                "Gallus gallus",
                "Bos taurus",
                "Sus scrofa",
                "pig",
                "chicken",
                "Canis lupus familiaris",
            ),
            *(
                "Salmo salar",
                "Apis mellifera",
                "Pediculus humanus",
                "Oryza sativa",
                "non-human primate",
            ),
        ),
        "source": (
            *(
                "caecum",
                "cloacal swab",
                "rumen fluid",
                "mastitis milk",
                "carcass rinse",
                "gill tissue",
            ),
            *("root nodule", "leaf lesion", "hindgut", "udder skin", "hoof lesion", "head kidney"),
        ),
        "setting": (
            *("broiler flock", "dairy herd", "slaughterhouse", "veterinary clinic", "fish farm"),
            *("wildlife survey", "piglet nursery", "field trial"),
        ),
    },
}
_PURPOSES = (
    *("genomic surveillance", "resistance study", "outbreak investigation", "reference genome"),
    *("plasmid survey", "strain collection", "comparative genomics", "carriage study"),
)
_NO_HOST = ("", "", "missing", "not collected", "not applicable", "missing: third party data")
_SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in ("a", "e", "i", "o", "u")]


def simulate_records(
    n_projects: int = 1500, *, unlabelled: float = 0.4, noise: bool = False, seed: int = 0
) -> pd.DataFrame:
    """Simulate BioSample records, in projects whose samples are near copies.

    Each project has one kind of host and its own turns of phrase. Some texts, such as "feces",
    occur with both labels; hosts are misspelt or withheld; one project in 300 is mislabelled.

    Parameters
    ----------
    n_projects
        A project has five samples on average.
    unlabelled
        The share of projects that give no host.
    noise
        Draw each project's host at random, so that no text says anything about a new project.

    Returns
    -------
    The columns of :func:`read_records`, and ``truth``.

    Examples
    --------
    >>> simulate_records(10).columns.tolist()[:4]
    ['accession', 'bioproject', 'organism', 'host']
    """
    rng = np.random.default_rng(seed)

    def pick(choices: tuple[str, ...] | list[str]) -> str:
        return choices[int(rng.random() * len(choices))]

    def invented() -> str:
        return "".join(pick(_SYLLABLES) for _ in range(3)).capitalize()

    species = [f"{invented()}bacter {invented().lower()}" for _ in range(max(n_projects // 15, 5))]
    rows = []
    for project in range(n_projects):
        truth = "human" if rng.random() < 0.6 else "not_human"
        words = _WORDS[truth]
        if noise:
            truth = "human" if rng.random() < 0.6 else "not_human"
        stated = (
            next(other for other in _WORDS if other != truth) if rng.random() < 1 / 300 else truth
        )
        host = pick(_NO_HOST if rng.random() < unlabelled else _WORDS[stated]["host"])
        is_terse = rng.random() < 0.15
        sources = [
            pick(_SHARED_SOURCES if rng.random() < 0.3 else words["source"]) for _ in range(2)
        ]
        setting = f"{pick(words['setting'])}, " if rng.random() < 0.6 else ""
        comment = "" if is_terse else f"{pick(_PURPOSES)}, {setting}{invented()} {invented()}"
        organism, numbered = pick(species), not is_terse and rng.random() < 0.3
        for sample in range(int(rng.geometric(0.2))):
            rows.append(
                {
                    "accession": f"SAMN{90_000_000 + 1000 * project + sample}",
                    "bioproject": f"PRJNA{9_000_000 + project}",
                    "organism": organism,
                    "host": host,
                    "isolation_source": "missing" if rng.random() < 0.03 else pick(sources),
                    "comments": f"{comment}; isolate {sample + 1}" if numbered else comment,
                    "truth": truth,
                }
            )
    return pd.DataFrame(rows, dtype=object)
