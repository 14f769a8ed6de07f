"""Finding poses: against given maps, or from nothing.

    matches = search.search_poses(
        engine, particles, maps, symmetry="C1", diameter=0.7, max_shell=16, trusted=others
    )
    moved = matches.applied_to(particles)

`particles` may be any subset, with poses or without. `maps` are centred, of any box, scale and
filtering, and span the images' width; `diameter` is in box widths and `max_shell` in Fourier
pixels. `trusted` are posed particles of the same molecule, best those that the maps were not made
of. They give the noise, and the maps' sign and strength in each shell. `Matches` has each
particle's map, pose, contrast, log likelihood ratio, probability and angular error, and its gain
over the pose that it came with.

    posed, how = find.find_poses(engine, particles, symmetry="D2", references=[], seed=0)

starts from nothing, and raises `InputError` if it finds no molecule. docs/poses.md has the method.
"""
