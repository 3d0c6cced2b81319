"""The thresholds of editing. A cell is `SensorProfile.cell_size`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class EditingConfig:
    """How edits select points and retrain the decision function.

    Saved edits are replayed whenever a result is opened, so changing a value can change what they label.
    """

    # A flip selects the nearest track within this distance, so that it survives a rerun with other settings.
    max_flip_distance_cells: float = 3
    # Along each side of a lasso's rasterised outline. With fewer, points near the outline are misclassified.
    lasso_mask_size_px: int = 2048

    # Relabelled points are downsampled to this spacing, which bounds the time of retraining.
    retraining_sample_spacing_cells: float = 1.5
    # Nearby points of the other class, from this many frames, keep the surface from spreading past an edit.
    anchor_frame_count: int = 24

    # Of a bend's radius and of its drag. The work grows with the cube of the length.
    max_bend_length_cells: float = 50
    # The paper's epsilon: the distance from the deformed surface to the samples that define it.
    surface_offset_cells: float = 0.6
    # Of the samples in the swept volume. It is well below the kernel radius, so that no holes remain.
    swept_sample_spacing_cells: float = 1.3
    # A vertex that is displaced less than this is not dragged, and its samples only keep their margin.
    min_displacement_cells: float = 0.25
    # Normals are averaged within this fraction of the radius, as one vertex's is too noisy to tell a pull
    # from a push.
    control_normal_radius_fraction: float = 0.25
    # A vertex that faces away from a drag by a cosine of 1 / this stays fixed. A step would tear the mesh.
    backface_falloff_rate: float = 3
    # Of the points that select the blocks of a patch. It is below the block size, so that none is missed.
    patch_probe_spacing_cells: float = 16
    # A bend relabels points within its radius of a path with this many spheres per radius, so without gaps.
    path_samples_per_radius: int = 4
    # The deformed surface extends past the swept samples, so a bend's bounding box is padded by this.
    bend_padding_cells: float = 2

    # A point whose decision value has a smaller magnitude is uncertain. The SVM's margin is 1, less the
    # solver's tolerance.
    uncertainty_margin: float = 0.8

    # Points in adjacent voxels of this size are one object.
    link_distance_cells: float = 2
    # A lower point is ground, and joins no track. Noise raises the threshold.
    track_ground_height_cells: float = 0.5
    ground_sigmas: float = 3
    # A stroke aims at its largest objects, down to this fraction of the largest. The rest are stray points.
    min_target_size_ratio: float = 0.5
    max_target_count: int = 8
    # The depth buffer that finds what a lasso's user saw. It is coarse, so that sparse points occlude.
    visibility_image_size_px: int = 24
    max_visibility_point_count: int = 20_000
    # An object's other tracks are searched within this distance of a stroke, in this many frames.
    max_object_size_cells: float = 50
    track_probe_frame_count: int = 4
    # Observations to either side of a finite difference, and the least displacement that is motion.
    velocity_radius_frames: int = 3
    min_displacement_now_cells: float = 0.5

    # The voxels of an answer. They are small, so that they separate an object from what it passes.
    answer_voxel_size_cells: float = 0.5
    # A question covers the neighbours of its suspect's samples, in voxels of this size. It is larger for
    # vacated space, because rays prove that for only a part of an object.
    object_reach_cells: float = 2
    vacated_reach_cells: float = 5
    # A voxel is background if this fraction of its points are from times when the object is elsewhere. They
    # are searched for this many keyframes before and after the suspect.
    max_background_fraction: float = 0.2
    background_keyframe_count: int = 10
    # The ground threshold is lowered by this factor for the remainder of a track, which is often its bottom.
    remainder_height_ratio: float = 0.5
    # A point is concurrent with a sample within this many keyframes.
    concurrency_keyframe_count: float = 2
    # A suspect is not asked about once edits have left less than this fraction of its points.
    min_remaining_fraction: float = 0.3
    # Points that a question carries for display, which bounds the message to the browser.
    max_question_sample_count: int = 20_000


DEFAULT_EDITING_CONFIG = EditingConfig()
