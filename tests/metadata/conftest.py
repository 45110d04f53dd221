import string

import pytest

from assaykit.io.tables import write_table
from assaykit.metadata import run_train, simulate_records


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """The folder of a one-layer cased BERT with random weights, saved as PubMedBERT is."""
    pytest.importorskip("sentence_transformers")
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    records = simulate_records(100)
    words = sorted(set(" ".join(records["isolation_source"]).split()))
    letters = list(string.ascii_letters + string.digits + string.punctuation)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *words]
    vocabulary = {t: n for n, t in enumerate(tokens + [f"##{letter}" for letter in letters])}
    folder = tmp_path_factory.mktemp("bert")
    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "intermediate_size": 64, "num_attention_heads": 2}
    config = BertConfig(vocab_size=len(vocabulary), num_hidden_layers=1, **sizes)
    model = BertModel(config)
    with torch.no_grad():  # Otherwise positions outweigh words, and all texts look alike.
        model.embeddings.word_embeddings.weight.normal_()
    model.save_pretrained(folder)
    BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ASSAYKIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def train(tmp_path):
    """Write a table of records and train on it, with TF-IDF at one C unless told otherwise."""

    def run(records, out="run", **options):
        write_table(records, tmp_path / "records.tsv")
        options = {"model": "none", "Cs": [10], "report": False, "folds": 3} | options
        return run_train(tmp_path / "records.tsv", out=tmp_path / out, **options)

    return run


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Simulated records and the folder of a run on them, large enough to self-train. Copy it."""
    folder, records = tmp_path_factory.mktemp("trained"), simulate_records(900)
    write_table(records, folder / "records.tsv")
    run_train(
        folder / "records.tsv", out=folder / "run", model="none", Cs=[10], target_precision=0.95
    )
    return records, folder / "run"
