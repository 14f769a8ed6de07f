"""Sort noisy biological images into their kinds."""

import lazy_loader

__version__ = "0.1.0"

# Each name imports its module on first use, so that start-up stays short.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "errors": ["InputError"],
        "jobs.classify2d": ["classify2d"],
        "jobs.classify3d": ["classify3d"],
        "jobs.demo": ["demo"],
        "jobs.denver": ["denver", "denver_protocol"],
        "jobs.describe": ["describe"],
        "jobs.evaluate_chromosomes": ["evaluate_chromosomes"],
        "jobs.karyotype": ["karyotype"],
        "jobs.lvq": ["apply_lvq", "train_lvq"],
        "jobs.map_at": ["map_at"],
        "jobs.select": ["select"],
        "jobs.simulate": ["simulate"],
        "jobs.train_chromosomes": ["train_chromosomes"],
        "particles.io.read": ["read_particles"],
    },
)
