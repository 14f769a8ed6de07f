"""The default method's schedule: the order of its updates, and each decision between them."""

from dataclasses import replace
from functools import reduce

import numpy as np

from kindsort.particles.class3d import components, tuning
from kindsort.particles.class3d.chunks import PreparedSet
from kindsort.particles.class3d.combining import combined_states
from kindsort.particles.class3d.components import FoundComponents
from kindsort.particles.class3d.detail import Detail, search_detail
from kindsort.particles.class3d.imaging import with_imaging_as_background
from kindsort.particles.class3d.memory import most_components
from kindsort.particles.class3d.polishing import classified, in_so_many_classes
from kindsort.particles.class3d.regions import find_regions
from kindsort.particles.class3d.selection import ModelSelection, strong_components
from kindsort.particles.class3d.sorting import Sorting, assigned, principal_axes
from kindsort.particles.class3d.state import ModelState
from kindsort.particles.class3d.updates import refine, update_coordinates

_PART_ABSENT = (
    "The images look like one part of a molecule, left by signal subtraction, so its absence counts"
    " as a state. If nothing was subtracted, the class with a faint map holds empty boxes."
)
_MOST_COMPONENTS = (
    "{} components are the most that are modelled, so the particles may vary in further ways; sort"
    " one region at a time with --mask{}."
)
_NO_REPEAT = (
    "what the bootstrap's eigenvolumes show does not repeat in halves of the data. Try the default"
    " method, which finds fainter states"
)
_IMAGING_VARIES = (
    "The images differ in sharpness, in contrast at low frequencies or slightly in size, even"
    " within a micrograph. That was taken for imaging, and the sorting disregards it."
)


def sort_particles(
    prepared: PreparedSet,
    state: ModelState,
    *,
    fixed_shell: int | None,
    classes: int | None,
    mask: np.ndarray | None,
    seed: int,
    one_part: bool = False,
) -> Sorting:
    """Sort particles, given their consensus. `mask` is a centred map.

    Unless there is a `fixed_shell`, the resolution limit is as coarse as loses nothing. The images
    may be of `one_part` of a molecule, as after signal subtraction.
    """
    data, outline, max_shell = prepared.data, state.outline, fixed_shell or prepared.max_shell
    stage = data.engine.stage
    warnings: tuple[str, ...] = ()
    working = fixed_shell or min(outline.shell(tuning.WORKING_CYCLES), max_shell)

    state = replace(state, most_components=most_components(prepared, state.grid.with_band(working)))

    with stage("Finding how the particles vary", 50 if mask is None else 100):
        if one_part and (found := components.presence(prepared, state, working, seed)):
            warnings = (_PART_ABSENT,)
        else:
            found = components.find_components(prepared, state, None, working, seed)
        if mask is None:
            found = components.with_weak_components(data, found, classes)
        if components.may_be_imaging(prepared, found):
            state, warnings = with_imaging_as_background(prepared, state), (_IMAGING_VARIES,)
            found = components.find_components(prepared, state, None, working, seed)
            if mask is None:
                found = components.with_weak_components(data, found, classes)
        if mask is not None:
            state = update_coordinates(found.scored)
            state = state.with_mask(state.grid.mask_from_map(mask))
            found = components.find_components(prepared, state, lambda s: s.support, working, seed)
            found = components.with_weak_components(data, found, classes)
        found = components.replicated(prepared, found)
        if found.real and working < max_shell and components.signal_goes_on(found.scored.state):
            found = replace(found, scored=components.widened(data, found.scored, max_shell))

    if found.real >= state.most_components:
        more = ", or give more --memory" * (found.real < tuning.MOST_COMPONENTS)
        warnings += (_MOST_COMPONENTS.format(found.real, more),)

    with stage("Sorting", 4):
        finest = min(outline.shell(tuning.POLISHING_CYCLES), max_shell)
        scored, selection, probabilities = classified(data, found, classes, finest)
        real = found.real and max(strong_components(scored.statistics), 1)
        regions = find_regions(scored, real, selection, prepared.width_angstrom) if real else ()
        selection, state = replace(selection, explanation=None), scored.state
        eigenvolumes, coordinates = principal_axes(scored)
        motions = [r.motion and r.motion.rising_with(coordinates[0]) for r in regions]
        regions = tuple(
            replace(region, motion=motion and motion.with_volumes(prepared, state))
            for region, motion in zip(regions, motions, strict=True)
        )

    detail = Detail([], [], state.max_shell, 0)
    if not classes or classes > selection.separate_states:
        with stage("Searching finer detail", 20):
            limit = fixed_shell or min(tuning.FINEST_SHELL, state.grid.box // 2)
            whole = update_coordinates(scored)
            detail = search_detail(prepared, whole, regions, limit=limit, mask=mask, seed=seed)
    if detail.evidence:
        own = [region.probabilities for region in regions]
        if selection.kind == "discrete" and not classes:
            own = [probabilities]
        joint = reduce(combined_states, own + detail.evidence)
        selection = ModelSelection("discrete", len(joint), selection.candidates)
        probabilities = joint if classes in (None, len(joint)) else probabilities

    labels, probabilities = assigned(probabilities, coordinates)
    return Sorting(
        selection=selection,
        labels=labels,
        probabilities=probabilities,
        coordinates=coordinates,
        grid=state.grid,
        mean=state.mean,
        eigenvolumes=eigenvolumes,
        variance=(eigenvolumes**2).sum(0),
        real_components=real,
        regions=(*regions, *detail.regions),
        detail_shell=detail.sorted_shell,
        searched_shell=detail.searched_shell,
        eigenvalues=np.array(found.eigenvalues[0]),
        noise_eigenvalues=np.array(found.eigenvalues[1]),
        max_shell=state.max_shell,
        contrasts=state.nuisances.contrasts,
        angle_error_degrees=state.nuisances.angle_error_degrees,
        warnings=warnings,
        nuisances=state.nuisances,
    )


def verify_coordinates(
    prepared: PreparedSet,
    state: ModelState,
    guesses: np.ndarray,
    classes: int,
    mask: np.ndarray | None,
) -> tuple[ModelSelection, np.ndarray]:
    """What another method's (c, n) coordinates hold once their own noise is taken off: the states
    that repeat, and (k, n) calibrated probabilities of this many classes. There is no search."""
    data = prepared.data
    if mask is not None:
        state = replace(state, support=state.grid.mask_from_map(mask))
    scored = refine(data, state.with_guesses(guesses[: state.most_components]))
    for _ in range(tuning.VERIFYING_ROUNDS - 1):
        scored = refine(data, update_coordinates(scored, least_variance=0.02))
    scored = components.widened(
        data, scored, min(state.outline.shell(tuning.WORKING_CYCLES), prepared.max_shell)
    )
    found = components.replicated(
        prepared, FoundComponents(scored, strong_components(scored.statistics))
    )
    selection = found.selection if found.real else ModelSelection("undecided", 1, [], _NO_REPEAT)
    if not found.real:
        return selection, np.full((classes, len(data)), 1 / classes)
    probabilities = in_so_many_classes(data, found.scored, selection, classes, 0)[1]
    return replace(selection, explanation=None), probabilities
