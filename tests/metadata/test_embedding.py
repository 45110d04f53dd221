import shutil

import numpy as np
import pytest

from assaykit import InputError
from assaykit.metadata import build_text, embed, encoder, simulate_records
from assaykit.metadata.encoder import Encoder
from assaykit.metadata.tokens import Tokeniser

TEXTS = [*build_text(simulate_records(40)), "Blood", "blood", "", "long " * 400]


@pytest.fixture
def encoded(monkeypatch):
    """The size of every batch that a model has run; set ``limit`` to interrupt it."""

    class Batches(list):
        limit = None

    batches, original = Batches(), Encoder.encode

    def counting(self, texts):
        for rows, vectors in original(self, texts):
            if len(batches) == batches.limit:
                raise KeyboardInterrupt
            batches.append(len(rows))
            yield rows, vectors

    monkeypatch.setattr(Encoder, "encode", counting)
    return batches


def by_the_library(model, texts):
    from sentence_transformers import SentenceTransformer

    peer = SentenceTransformer(model, device="cpu")
    peer.max_seq_length = 256
    return peer.encode(texts, normalize_embeddings=True)


@pytest.mark.parametrize(
    ("precision", "cosine"), [("float32", 0.999999), ("bfloat16", 0.999), ("int8", 0.97)]
)
def test_vectors_equal_the_librarys(tiny_bert, precision, cosine):
    vectors = embed(TEXTS, model=tiny_bert, precision=precision, device="cpu")
    assert vectors.dtype == np.float32
    assert np.vecdot(vectors, by_the_library(tiny_bert, TEXTS)).min() > cosine


@pytest.mark.parametrize("prompt", [None, "query: "])
def test_tokens_equal_the_librarys_with_or_without_a_prompt(tiny_bert, prompt):
    from sentence_transformers import SentenceTransformer

    options = {"prompts": {"ask": prompt}, "default_prompt_name": "ask"} if prompt else {}
    model = SentenceTransformer(tiny_bert, device="cpu", **options)
    found, expected = Tokeniser(model)(TEXTS), model.preprocess(TEXTS, prompt=prompt)
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_array_equal(found[name], value)


def test_the_default_model():
    pytest.importorskip("sentence_transformers")
    try:
        vectors = embed(TEXTS[:12])
    except InputError as error:
        pytest.skip(f"the model cannot be downloaded here: {error}")
    assert np.vecdot(vectors, by_the_library(encoder.DEFAULT_MODEL, TEXTS[:12])).min() > 0.999


def test_each_text_is_embedded_once_per_model_length_and_precision(
    tiny_bert, empty_cache, encoded, tmp_path
):
    first = embed(TEXTS, model=tiny_bert, precision="float32")
    assert sum(encoded) == len(set(TEXTS))
    encoded.clear()
    copy = shutil.copytree(tiny_bert, tmp_path / "copy")
    assert (embed(TEXTS[::-1], model=copy) == first[::-1]).all()
    assert not encoded
    embed(["blood"], model=copy, max_tokens=9)
    embed(["blood"], model=copy, precision="bfloat16")
    (copy / "config.json").write_text((copy / "config.json").read_text() + " ")
    embed(["blood"], model=copy)
    assert encoded == [1, 1, 1]


def test_an_interrupted_run_loses_only_the_batch_in_hand(tiny_bert, empty_cache, encoded):
    encoded.limit = 3
    with pytest.raises(KeyboardInterrupt):
        embed(TEXTS, model=tiny_bert, device="cpu")
    encoded.limit = None
    embed(TEXTS, model=tiny_bert)
    assert sum(encoded) == len(set(TEXTS))


def test_a_torn_or_zeroed_cache_is_repaired(tiny_bert, empty_cache, encoded):
    whole = embed(TEXTS, model=tiny_bert, precision="float32")
    (file,) = empty_cache.rglob("*.vectors")
    file.write_bytes(bytes(4 * 48) + file.read_bytes()[4 * 48 : -7])
    encoded.clear()
    np.testing.assert_allclose(embed(TEXTS, model=tiny_bert, precision="float32"), whole, atol=1e-5)
    assert sum(encoded) == 2


def test_a_model_that_cannot_be_had_says_what_to_do(tiny_bert, tmp_path, monkeypatch):
    import huggingface_hub

    asked = []

    def unreachable(name, file, revision, local_files_only):
        asked.append((name, revision))
        raise OSError("no route to host")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    broken = shutil.copytree(tiny_bert, tmp_path / "broken")
    (broken / "model.safetensors").write_bytes(b"cut short")
    for model in ("pubmedbert", broken, tmp_path / "absent"):
        with pytest.raises(InputError, match="--model none"):
            embed(["blood"], model=model)
    assert asked[-1] == (
        "NeuML/pubmedbert-base-embeddings",
        "b79526d6ef3645e0df4530322e266f24c829f5ef",
    )


def test_workers_fill_the_cache(tiny_bert, empty_cache, cluster, encoded):
    vectors = embed(TEXTS, model=tiny_bert, precision="float32", scheduler=cluster)
    assert not encoded
    np.testing.assert_allclose(vectors, by_the_library(tiny_bert, TEXTS), atol=1e-5)


def test_gpu_agrees_with_cpu(tiny_bert, empty_cache):
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs PyTorch with a GPU")
    on_gpu = embed(TEXTS, model=tiny_bert, device="cuda")
    assert np.vecdot(on_gpu, by_the_library(tiny_bert, TEXTS)).min() > 0.999
