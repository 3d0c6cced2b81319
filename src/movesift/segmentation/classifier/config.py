"""The thresholds of the classifier stage. A cell is `SensorProfile.cell_size`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ClassifierConfig:
    """How the SVM is trained, and how its decision surface is meshed."""

    # A smaller kernel leaves gaps between samples; a larger one blurs the surface and slows the solver.
    # A saved result does not store this value, so changing it requires a new state version.
    kernel_radius_cells: float = 3.5
    # The SVM's C. It bounds the influence of a mislabelled sample.
    cost: float = 10
    # The C of samples from the user's edits, which must outweigh the trained support vectors.
    edit_cost: float = 100
    # Coordinate descent skips a weight that would change by less. Only the decision value's sign is needed.
    solver_tolerance: float = 0.2
    # Bounds the training time where the classes overlap.
    max_solver_sweeps: int = 30

    # Tiles are trained independently, which bounds the memory of a long recording.
    tile_size_cells: int = 96
    # Samples this far outside a tile are trained with it, so that adjacent tiles agree where they meet.
    halo_width_kernel_radii: float = 2

    # The first round trains on samples this far apart, as most others would not become support vectors.
    initial_sample_spacing_cells: float = 2
    # The paper's tau: refinement adds the samples that are misclassified, or this close to the surface.
    border_width_cells: float = 0.5
    # Caps that border as a decision value, as its linear estimate is too wide where the gradient is steep.
    max_border_value: float = 0.3
    # Refinement has converged once a round adds no more than this fraction of a tile's samples.
    converged_sample_fraction: float = 0.005
    # Bounds the training time if refinement does not converge.
    max_training_rounds: int = 4

    # Of the marching cubes grid. A coarser mesh deviates from the labels; a finer one is larger and slower.
    node_spacing_cells: float = 0.7
    # Node values are clamped to these magnitudes. Their ratio keeps vertices off the nodes, where welding
    # could not tell them apart.
    min_node_magnitude: float = 0.02
    max_node_magnitude: float = 4

    @property
    def kernel_radius_nodes(self) -> float:
        """The kernel radius in units of the node spacing."""
        return self.kernel_radius_cells / self.node_spacing_cells


DEFAULT_CLASSIFIER_CONFIG = ClassifierConfig()
