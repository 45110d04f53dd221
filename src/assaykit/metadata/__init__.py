"""Learn a label from the free text of sample records, and score it on unseen projects."""

from typing import TYPE_CHECKING

from assaykit.exports import lazy_exports

if TYPE_CHECKING:
    from assaykit.metadata.classifier import TextClassifier as TextClassifier
    from assaykit.metadata.comparison import run_compare as run_compare
    from assaykit.metadata.embedding import embed as embed
    from assaykit.metadata.hosts import resolve_hosts as resolve_hosts
    from assaykit.metadata.prediction import run_predict as run_predict
    from assaykit.metadata.records import read_records as read_records
    from assaykit.metadata.similarity import near_duplicates as near_duplicates
    from assaykit.metadata.simulate import simulate_records as simulate_records
    from assaykit.metadata.terms import score_terms as score_terms
    from assaykit.metadata.text import build_text as build_text
    from assaykit.metadata.workflow import run_train as run_train

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "classifier": ["TextClassifier"],
        "comparison": ["run_compare"],
        "embedding": ["embed"],
        "hosts": ["resolve_hosts"],
        "prediction": ["run_predict"],
        "records": ["read_records"],
        "similarity": ["near_duplicates"],
        "simulate": ["simulate_records"],
        "terms": ["score_terms"],
        "text": ["build_text"],
        "workflow": ["run_train"],
    },
)
