"""Every metadata function and command on a small input, and on ten times the real records."""

import gzip
import json
import os
import re
import sys
from collections import deque
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from assaykit import metadata
from assaykit.io.tables import write_table
from assaykit.metadata.demo import write_biosample_xml
from benchmarks.harness import ASSAYKIT, ROOT, Row, best_time, peer_python, run_peer, run_process
from benchmarks.metadata import FILES, blended_vectors, reference, tissues, txt2onto_chances
from benchmarks.peers import plain_text

COLUMNS = ["bioproject", "organism", "host", *plain_text.FIELDS]


def small_and_tenfold():
    """2,000 real records; and ten copies of all, each with its own projects and added words."""
    real = metadata.read_records(FILES / "biosample_hosts.tsv.gz", columns=[*COLUMNS, "uid_block"])
    real["bioproject"] = real["bioproject"].mask(real["bioproject"] == "", real.pop("uid_block"))
    yield real.sample(2000, random_state=0), 5
    codes, sources = pd.factorize(real["isolation_source"] + real["comments"])
    words = np.array(sorted(set(re.findall("[a-z]{4,}", " ".join(sources)))), object)
    drawn = np.random.default_rng(0).choice(words, (10, len(sources), 2))
    added = np.where(sources == "", "", drawn[..., 0] + " " + drawn[..., 1])
    copies = [
        real.assign(
            accession=f"{copy}-" + real["accession"],
            bioproject=f"{copy}-" + real["bioproject"],
            isolation_comments=added[copy, codes],
        )
        for copy in range(10)
    ]
    yield pd.concat(copies, ignore_index=True), 1


def _real(name):
    return gzip.decompress((FILES / "formats" / f"{name}.gz").read_bytes())


def _bare_xml(path):
    for _, element in ElementTree.iterparse(path):
        element.clear()


def xml(scratch):
    peer, path = peer_python("lxml", "pandas"), scratch / "records.xml"
    real = b"".join(re.findall(rb"(?s)<BioSample .*?</BioSample>", _real("biosample_result.xml")))
    plain = re.sub(rb"(?s)<Table.*?</Table>", b"", real)
    cases = [
        ("with antibiograms", real, 1),
        ("with antibiograms", real, 150),
        ("without them", plain, 800),
        ("of a few fields", b"", 0),
    ]
    for kind, body, copies in cases:
        path.write_bytes(b"<BioSampleSet>%b</BioSampleSet>" % (body * copies))
        if not copies:
            write_biosample_xml(metadata.simulate_records(20_000), path)
        repeats = 5 if copies == 1 else 1
        theirs, count = run_peer(peer, "lxml_records.py", path, repeats)
        assert len(metadata.read_records(path)) == count
        ours = best_time(partial(metadata.read_records, path), repeats + 1)
        note = f"ElementTree's bare parsing: {best_time(partial(_bare_xml, path), repeats):.3g} s"
        size = f"{path.stat().st_size / 1e6:.3g} MB"
        yield Row(f"{count:,} XML records {kind}, {size}", ours, "lxml", theirs, "2x", note=note)


def other_formats(scratch):
    def parse_lines(parse, path):
        with path.open(encoding="utf-8") as lines:
            deque(map(parse, lines), 0)

    for name, copies, floor, parse in (
        ("assembly_data_report.jsonl", 5000, "floor: json.loads", json.loads),
        ("biosample_summary.txt", 10_000, "floor: splitting lines", str.split),
    ):
        one, path = _real(name).rstrip() + b"\n", scratch / name
        for count in (copies // 100, copies):
            path.write_bytes(b"".join(one.replace(b"SAM", b"SAM%d" % n) for n in range(count)))
            size = f"{path.stat().st_size / 1e6:.3g} MB of {path.suffix}"
            job = f"{len(metadata.read_records(path)):,} samples, {size}"
            ours = best_time(partial(metadata.read_records, path), 2)
            yield Row(job, ours, floor, best_time(partial(parse_lines, parse, path), 2))
    for records, repeats in small_and_tenfold():
        write_table(records, path := scratch / "records.tsv")
        plain = partial(pd.read_csv, path, sep="\t", dtype=str, keep_default_na=False)
        ours = best_time(partial(metadata.read_records, path), repeats + 1)
        yield Row(f"{len(records):,} rows of TSV", ours, "pandas", best_time(plain, repeats + 1))


def _functions_on(records, repeats):
    def beside(name, ours, theirs, peer):
        return Row(
            f"{name}, {len(records):,} records",
            best_time(ours, repeats),
            peer,
            best_time(theirs, repeats),
        )

    hosts = records["host"]
    yield beside(
        "resolve_hosts",
        lambda: metadata.resolve_hosts(hosts),
        lambda: plain_text.is_human(hosts),
        "one regular expression",
    )
    yield beside(
        "build_text",
        lambda: metadata.build_text(records),
        lambda: plain_text.texts_of(records),
        "a loop over rows",
    )
    texts, decided = metadata.build_text(records), metadata.resolve_hosts(hosts)
    known = records.assign(text=texts, label=decided == "human")
    known = known[(texts != "") & (decided != "missing")].drop_duplicates(["text", "label"])
    given, models = (known["text"], known["label"], known["bioproject"]), {}
    yield beside(
        f"fit on {len(known):,} texts",
        lambda: models.update(ours=metadata.TextClassifier("none").fit(*given)),
        lambda: models.update(theirs=plain_text.fitted(*given)),
        "scikit-learn",
    )
    plain = partial(plain_text.probabilities, models["theirs"], texts)
    for name in ("predict_proba", "explain"):
        yield beside(
            name,
            partial(getattr(models["ours"], name), texts),
            plain,
            "scikit-learn's probabilities",
        )


def functions(scratch):
    for records, repeats in small_and_tenfold():
        yield from _functions_on(records, min(repeats, 2))


def terms(scratch):
    samples, labels = tissues()
    for count in (1500, len(samples)):
        rows, chosen = samples[:count], labels[:count]
        score = partial(metadata.score_terms, rows["text"], chosen, rows["gse"], model="none")
        scored = score().index
        theirs = best_time(partial(txt2onto_chances, rows, chosen[scored]), 1)
        job = f"score_terms, {count:,} samples, {len(scored)} terms"
        yield Row(job, best_time(score, 1), "txt2onto's recipe (words alone)", theirs)


def commands(scratch):
    plain = [sys.executable, ROOT / "benchmarks" / "peers" / "plain_text.py"]
    for records, repeats in small_and_tenfold():
        path, run = scratch / "records.tsv", scratch / str(len(records))
        write_table(records, path)
        for name, *words in (
            ("train", path, "--model", "none", "--out", run),
            ("compare", run),
            ("predict", run, path, "--out", scratch / "labelled"),
        ):
            command = [*ASSAYKIT, "metadata", name, *words, "--quiet", "--overwrite"]
            seconds, peak = min(run_process(command) for _ in range(min(repeats, 2)))
            row = Row(f"{name}, {len(records):,} records", seconds, note=f"{peak:.2f} GB")
            if name != "compare":
                row.peer, row.theirs = "scikit-learn", run_process([*plain, name, path, scratch])[0]
            yield row


def tenfold(scratch):
    """The embedding and the search of benchmarks.metadata, at their usual size and ten times it."""
    os.environ["ASSAYKIT_CACHE"] = str(scratch)
    real = reference()["text"].drop_duplicates().tolist()[::2]
    metadata.embed(["warm up"], device="cpu")
    for copies in (["a"], list("bcdefghijk")):
        texts = [f"{text} {suffix}" for text in real for suffix in copies]
        embed = partial(metadata.embed, texts, device="cpu")
        yield Row(f"embed {len(texts):,} real texts, MiniLM", best_time(embed, 1))
    rng, vectors = np.random.default_rng(3), np.empty((700_000, 768), np.float32)
    for rows in np.split(rng.permutation(len(vectors)), 20):
        vectors[rows] = blended_vectors(len(rows), rng)[0]
    for case, repeats in ((vectors[:70_000], 2), (vectors, 1)):
        search = partial(metadata.near_duplicates, case, backend="numpy")
        yield Row(f"near-duplicates, {len(case):,} × 768", best_time(search, repeats))


def workers(scratch):
    from distributed import Client, LocalCluster

    real, seconds = reference()["text"].drop_duplicates().tolist(), {}
    texts = [f"{text} {suffix}" for text in real for suffix in "ab"]
    for count in (1, 2):
        os.environ["ASSAYKIT_CACHE"] = str(scratch / str(count))
        shape = {"n_workers": count, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(host="127.0.0.1", **shape) as local, Client(local) as client:
            client.run(metadata.embed, ["Each worker loads the model once."], device="cpu")
            seconds[count] = best_time(
                partial(metadata.embed, texts, device="cpu", scheduler=client), 1
            )
    job = f"embed {len(texts):,} texts on two one-thread workers"
    yield Row(job, seconds[2], "one worker", seconds[1], "1.7x")


JOBS = {
    job.__name__: job for job in (xml, other_formats, functions, terms, commands, tenfold, workers)
}
