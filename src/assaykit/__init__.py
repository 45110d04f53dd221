"""Five fast, leak-free analyses for computational biology.

Each lives in its own subpackage: ``activity``, ``expression``, ``epistasis``, ``spatial`` and
``metadata``. ``validation`` scores classifiers for all of them.
"""

from typing import TYPE_CHECKING

from assaykit.errors import InputError as InputError
from assaykit.exports import lazy_exports
from assaykit.notices import AssaykitWarning as AssaykitWarning

__version__ = "0.1.0"

if TYPE_CHECKING:
    from assaykit.loading import load as load

__getattr__, __dir__, __all__ = lazy_exports(__name__, {"loading": ["load"]})
__all__ += ["AssaykitWarning", "InputError"]
