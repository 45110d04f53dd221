"""Decide from a host's name whether it is human, another host, or no host at all."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from assaykit.errors import InputError, listing
from assaykit.metadata.decisions import Overrides, overridden
from assaykit.metadata.text import PLACEHOLDERS, clean_field, coded_texts, value_key, whole_number

DECISIONS = ("human", "other_host", "not_a_host", "missing", "unresolved")
HUMAN_TAXON = "9606"


def _words(alternatives: str) -> re.Pattern[str]:
    """Match whole words and their plurals: Stenotrophomonas and Homoptera are real hosts."""
    return re.compile(rf"\b(?:{'|'.join(alternatives.split())})s?\b".replace("_", " "))


_NOT_HUMAN = _words(
    "non_?human not_human louse lice flea pediculus humani[sz]ed man_o_?f?_war man_made"
)
_SURROUNDINGS = _words("environment environmental contaminated_by")
_HUMAN = _words(
    "homo_sapien h_sapien human patient child children infant man men woman women boy girl "
    "people person volunteer student farmer inpatient outpatient humano humain"
)
_ANIMAL = _words(
    "animal mouse mice murine rat rabbit dog canine cat feline horse equine pig piglet swine "
    "porcine cattle cow calf bovine sheep goat chicken monkey macaque primate ant bee honeybee "
    "termite python cactus bos canis capra equus felis gallus mus ovis rattus sus"
)
_MATERIAL = _words(
    "soil water seawater wastewater freshwater sewage sludge sediment mud dust air compost food "
    "cheese agar laboratory lab culture in_vitro free_living"
)
# A value made only of these says nothing of the species, so it is no evidence against a human.
_ANY_SPECIES = _words(
    "male female adult juvenile neonate newborn baby healthy years? old host other "
    "blood stool fa?eces fa?ecal urine sputum saliva serum plasma pus wound abscess skin gut "
    "tissue nasal throat rectal vaginal oral swab sample specimen isolate clinical hospital "
    "unknown unidentified undetermined undefined not known given stated none provided data"
)
_HUMAN_NUMBER = re.compile(rf"(?i)(?:(?:ncbi)?[ _]?(?:taxon|ta?xid)[ :_]*)?{HUMAN_TAXON}")
_LONG_PLACEHOLDERS = [word.replace(" ", "") for word in PLACEHOLDERS if len(word) > 6]


def _within_edits(first: str, second: str, edits: int) -> bool:
    """Whether the Levenshtein distance is at most ``edits``."""
    if abs(len(first) - len(second)) > edits or len(set(first) ^ set(second)) > 2 * edits:
        return False
    previous = list(range(len(second) + 1))
    for row, letter in enumerate(first, 1):
        current = [row]
        for column, other in enumerate(second):
            replaced = previous[column] + (letter != other)
            current.append(min(replaced, previous[column + 1] + 1, current[-1] + 1))
        previous = current
    return previous[-1] <= edits


def _decide_name(name: str) -> tuple[str, str]:
    """The decision on a name without placeholders, and the rule that made it."""
    words = " ".join(re.findall(r"[^\W\d_]+", unicodedata.normalize("NFKC", name).casefold()))
    letters = words.replace(" ", "")
    # One edit leaves the first three letters as they are, or else the last three.
    if any(
        _within_edits(letters, word, 1)
        for word in _LONG_PLACEHOLDERS
        if word[:3] == letters[:3] or word[-3:] == letters[-3:]
    ):
        return "missing", "misspelt placeholder"
    if _HUMAN_NUMBER.fullmatch(whole_number(name)):
        return "human", "taxon 9606"
    if _NOT_HUMAN.search(words):
        return "other_host", "exclusion"
    if _SURROUNDINGS.search(words) or _within_edits(letters, "environmental", 2):
        return "not_a_host", "exclusion"
    if _HUMAN.search(words) or words == "homo":
        if _ANIMAL.search(words):  # "infant mouse" is an animal, "pig farmer" is not.
            return "unresolved", "names a human and an animal"
        return "human", "human term"
    if _within_edits(letters, "homosapiens", 2):
        return "human", "spelling of Homo sapiens"
    if not re.search(r"\w{3}|\box\b|[^\x00-\x7f]", _ANY_SPECIES.sub("", words)):
        return "unresolved", "names no species"
    if _MATERIAL.fullmatch(words.rpartition(" ")[2]):
        return "not_a_host", "material"
    return "other_host", "other name"


def decide_host(value: str, taxon: str = "") -> tuple[str, str]:
    """The decision on one host value and its taxon number, and the rule that made it."""
    name, taxon = clean_field(value), whole_number(taxon.strip())
    has_taxon = taxon.isdecimal() and bool(taxon.strip("0"))
    if not name and (value.strip() or not has_taxon):
        return "missing", "placeholder"
    decision, rule = _decide_name(name)
    if decision == "missing" or not has_taxon:
        return decision, rule
    if taxon == HUMAN_TAXON:
        disagrees = decision in ("other_host", "not_a_host")
        return "human", "taxon 9606, but the name disagrees" if disagrees else "taxon 9606"
    if decision == "human":
        return decision, f"{rule}, but the taxon disagrees"
    return ("other_host", "other taxon") if decision == "unresolved" else (decision, rule)


def _checked(value: str, decision: str) -> str:
    name = re.sub(r"[\s-]+", "_", value_key(decision).rstrip("."))
    if name not in DECISIONS:
        raise InputError(
            f"The host {value!r} has the decision {decision!r}; use {listing(DECISIONS)}."
        )
    return name


def host_decisions(
    values: Iterable[object], taxa: Iterable[object] | None, overrides: Overrides
) -> tuple[np.ndarray, pd.DataFrame]:
    """Return each value's row in a table of distinct values, their counts and their decisions."""
    rows, names = coded_texts(values)
    table = pd.DataFrame({"value": names, "taxon": ""}, dtype=object)
    if taxa is not None:
        codes, numbers = coded_texts(taxa)
        if len(codes) != len(rows):
            raise InputError(f"There are {len(codes):,} taxa for {len(rows):,} hosts.")
        rows, pairs = pd.factorize(rows * len(numbers) + codes)
        name, number = np.divmod(pairs, max(len(numbers), 1))
        table = pd.DataFrame({"value": names[name], "taxon": numbers[number]}, dtype=object)
    table["count"] = np.bincount(rows)
    decided = list(map(decide_host, table["value"], table["taxon"]))
    table[["decision", "rule"]] = pd.DataFrame(decided, columns=["decision", "rule"])
    checked = {key: _checked(key[0], decision) for key, decision in overrides.items()}
    edits = [key for key, decision in checked.items() if decision != decide_host(*key)[0]]
    return rows, overridden(table, checked, edits)


def resolve_hosts(
    values: Iterable[object],
    *,
    taxa: Iterable[object] | None = None,
    overrides: Mapping[str, str] | None = None,
) -> pd.Series:
    """Resolve host names to ``human``, ``other_host``, ``not_a_host``, ``missing``, ``unresolved``.

    The rules, in order: placeholders; taxon 9606; exclusions such as "human louse" and "patient
    environment"; whole-word human terms; at most two edits from *Homo sapiens*. A value that names
    no species ("Hu", "female", "1009") stays unresolved.

    Parameters
    ----------
    values
        Host names. A Series keeps its index.
    taxa
        The hosts' NCBI taxon numbers, where known.
    overrides
        Your own decision for a value, matched whatever its letter case.

    Examples
    --------
    >>> resolve_hosts(["Hono sapiens", "human louse", "soil", "not collected", "Hu"]).tolist()
    ['human', 'other_host', 'not_a_host', 'missing', 'unresolved']
    """
    values = [values] if isinstance(values, str) else values
    chosen = {(str(value), ""): decision for value, decision in (overrides or {}).items()}
    rows, table = host_decisions(values, taxa, chosen)
    index = values.index if isinstance(values, pd.Series) else None
    return pd.Series(table["decision"].to_numpy()[rows], index=index, name="host")
