"""The demo: learn which simulated samples come from a human, and label those that do not say."""

from pathlib import Path
from typing import Any, Unpack
from xml.etree import ElementTree

import pandas as pd

from assaykit.io.runs import Outcome, RunOptions
from assaykit.io.tables import read_table, write_table
from assaykit.metadata.simulate import simulate_records


def write_biosample_xml(records: pd.DataFrame, path: Path) -> None:
    """Write simulated records as NCBI's BioSample pages would."""
    add, root = ElementTree.SubElement, ElementTree.Element("BioSampleSet")
    for record in records.to_dict("records"):
        sample = add(root, "BioSample", accession=record["accession"])
        description, attributes = add(sample, "Description"), add(sample, "Attributes")
        add(description, "Organism", taxonomy_name=record["organism"])
        add(add(description, "Comment"), "Paragraph").text = record["comments"]
        for name in ("host", "isolation_source"):
            add(attributes, "Attribute", attribute_name=name, harmonized_name=name).text = record[
                name
            ]
        add(add(sample, "Links"), "Link", target="bioproject", label=record["bioproject"])
        sample.tail = "\n"
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def write_inputs(folder: Path, *, seed: int = 0) -> None:
    """Write records to train on, new records to label, their true hosts, and a labelled table."""
    records = simulate_records(1700, seed=seed)
    is_new = records["bioproject"] >= "PRJNA9001500"
    write_biosample_xml(records[~is_new], folder / "biosample_result.xml")
    write_table(records[is_new].drop(columns=["host", "truth"]), folder / "new_records.tsv")
    write_table(records.loc[is_new, ["accession", "truth"]], folder / "new_records_truth.tsv")

    sites = {
        "sputum|lung|lavage|trach|throat|nasal": "airway",
        "feces|stool|gut|caec|rectal|rumen": "gut",
    }
    table = records[:1500].rename(
        columns={"isolation_source": "description", "bioproject": "study"}
    )
    table["site"] = "other"
    for pattern, site in sites.items():
        table.loc[table["description"].str.contains(pattern), "site"] = site
    write_table(
        table[["accession", "study", "description", "comments", "site"]], folder / "curated.csv"
    )


def run_demo(inputs: Path, **options: Unpack[RunOptions]) -> Outcome:
    """Train with TF-IDF, which needs no download, and score the test set."""
    from assaykit.metadata.comparison import run_compare
    from assaykit.metadata.records import read_records
    from assaykit.metadata.workflow import run_train

    outcome = run_train(inputs / "biosample_result.xml", model="none", **options)
    shared: dict[str, Any] = {name: value for name, value in options.items() if name != "out"}
    compared = run_compare(outcome.folder, **shared)
    called = outcome.result.predict(read_records(inputs / "new_records.tsv"))
    right = (called == read_table(inputs / "new_records_truth.tsv")["truth"]).mean()
    recovered = f"The planted host was found for {right:.0%} of {len(called):,} new records."
    outcome.findings[:] = [recovered, compared.findings[0], *outcome.findings]
    return outcome
