"""Explore an expression matrix, remove batch effects, embed it, and score how classes separate."""

from typing import TYPE_CHECKING

from assaykit.exports import lazy_exports

if TYPE_CHECKING:
    from assaykit.expression.autoencoder.estimator import (
        TopologicalAutoencoder as TopologicalAutoencoder,
    )
    from assaykit.expression.autoencoder.quality import embedding_quality as embedding_quality
    from assaykit.expression.balancing import borderline_smote as borderline_smote
    from assaykit.expression.confounding import label_retention as label_retention
    from assaykit.expression.correction import combat as combat
    from assaykit.expression.differential import compare_groups as compare_groups
    from assaykit.expression.estimator import ComBat as ComBat
    from assaykit.expression.study import load_study as load_study
    from assaykit.expression.study import parse_barcodes as parse_barcodes
    from assaykit.expression.workflow.correcting import correct as correct
    from assaykit.expression.workflow.embedding import embed as embed
    from assaykit.expression.workflow.exploring import explore as explore
    from assaykit.expression.workflow.prediction import run as run

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "autoencoder.estimator": ["TopologicalAutoencoder"],
        "autoencoder.quality": ["embedding_quality"],
        "balancing": ["borderline_smote"],
        "confounding": ["label_retention"],
        "correction": ["combat"],
        "differential": ["compare_groups"],
        "estimator": ["ComBat"],
        "study": ["load_study", "parse_barcodes"],
        "workflow.correcting": ["correct"],
        "workflow.embedding": ["embed"],
        "workflow.exploring": ["explore"],
        "workflow.prediction": ["run"],
    },
)
