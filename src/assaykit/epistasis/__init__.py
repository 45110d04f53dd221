"""Joint global epistasis: shared mutation effects, and their shifts between conditions."""

from typing import TYPE_CHECKING

from assaykit.exports import lazy_exports

if TYPE_CHECKING:
    from assaykit.epistasis.conversion import Conversion as Conversion
    from assaykit.epistasis.conversion import convert as convert
    from assaykit.epistasis.design_sheet import read_design as read_design
    from assaykit.epistasis.fitting import LassoPath as LassoPath
    from assaykit.epistasis.fitting import fit as fit
    from assaykit.epistasis.fitting import fit_path as fit_path
    from assaykit.epistasis.model import Model as Model
    from assaykit.epistasis.parameter_files import read_parameters as read_parameters
    from assaykit.epistasis.readers import read_variants as read_variants
    from assaykit.epistasis.scoring import Scores as Scores
    from assaykit.epistasis.scoring import score as score
    from assaykit.epistasis.simulate import simulate_counts as simulate_counts
    from assaykit.epistasis.simulate import simulate_scan as simulate_scan
    from assaykit.epistasis.site_tables import read_wildtypes as read_wildtypes
    from assaykit.epistasis.workflow import run_convert as run_convert
    from assaykit.epistasis.workflow import run_fit as run_fit
    from assaykit.epistasis.workflow import run_predict as run_predict
    from assaykit.epistasis.workflow import run_score as run_score

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "conversion": ["Conversion", "convert"],
        "design_sheet": ["read_design"],
        "fitting": ["LassoPath", "fit", "fit_path"],
        "model": ["Model"],
        "parameter_files": ["read_parameters"],
        "readers": ["read_variants"],
        "scoring": ["Scores", "score"],
        "simulate": ["simulate_counts", "simulate_scan"],
        "site_tables": ["read_wildtypes"],
        "workflow": ["run_convert", "run_fit", "run_predict", "run_score"],
    },
)
