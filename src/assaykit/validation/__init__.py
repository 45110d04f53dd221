"""Leak-free scoring of classifiers: grouped splits, metrics with intervals, and comparisons."""

from typing import TYPE_CHECKING

from assaykit.exports import lazy_exports

if TYPE_CHECKING:
    from assaykit.validation.assessment import Assessment as Assessment
    from assaykit.validation.assessment import assess as assess
    from assaykit.validation.comparison import compare as compare
    from assaykit.validation.fits import fit_logistic as fit_logistic
    from assaykit.validation.intervals import bootstrap as bootstrap
    from assaykit.validation.intervals import mcnemar as mcnemar
    from assaykit.validation.intervals import sign_flip as sign_flip
    from assaykit.validation.labels import class_order as class_order
    from assaykit.validation.logistic import LogisticPathCV as LogisticPathCV
    from assaykit.validation.metrics import Prediction as Prediction
    from assaykit.validation.metrics import score as score
    from assaykit.validation.paths import LogisticFits as LogisticFits
    from assaykit.validation.paths import within_one_se as within_one_se
    from assaykit.validation.projections import project as project
    from assaykit.validation.reporting import SCORE_CITATIONS as SCORE_CITATIONS
    from assaykit.validation.reporting import score_sections as score_sections
    from assaykit.validation.reporting import write_scores as write_scores
    from assaykit.validation.splits import make_folds as make_folds
    from assaykit.validation.splits import split as split
    from assaykit.validation.wording import score_cautions as score_cautions
    from assaykit.validation.wording import score_methods as score_methods
    from assaykit.validation.workflow import evaluate as evaluate

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "assessment": ["Assessment", "assess"],
        "comparison": ["compare"],
        "intervals": ["bootstrap", "mcnemar", "sign_flip"],
        "labels": ["class_order"],
        "fits": ["fit_logistic"],
        "paths": ["LogisticFits", "within_one_se"],
        "logistic": ["LogisticPathCV"],
        "metrics": ["Prediction", "score"],
        "projections": ["project"],
        "reporting": ["SCORE_CITATIONS", "score_sections", "write_scores"],
        "wording": ["score_cautions", "score_methods"],
        "splits": ["make_folds", "split"],
        "workflow": ["evaluate"],
    },
)
