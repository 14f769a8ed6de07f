"""Sort noisy biological images into their kinds."""

from kindsort.errors import InputError
from kindsort.lazy import lazy_exports

__version__ = "0.1.0"

_EXPORTS = {
    "karyotype": "jobs.karyotype",
    "train_chromosomes": "jobs.train_chromosomes",
    "evaluate_chromosomes": "jobs.evaluate_chromosomes",
    "denver": "jobs.denver",
    "denver_protocol": "jobs.denver",
    "apply_lvq": "jobs.lvq",
    "train_lvq": "jobs.lvq",
    "classify2d": "jobs.classify2d",
    "classify3d": "jobs.classify3d",
    "select": "jobs.select",
    "describe": "jobs.describe",
    "read_particles": "particles.io.read",
    "simulate": "jobs.simulate",
    "demo": "jobs.demo",
}
__getattr__, __dir__ = lazy_exports(__name__, _EXPORTS)
__all__ = ["InputError"]
__all__ += _EXPORTS
