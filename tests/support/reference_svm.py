"""An independent implementation of Sofer et al., which shares no code with the paper preset."""

import numpy as np

from movesift import Paper, Recording
from movesift.runtime.arrays import BoolArray, FloatArray, Indices

_MIN_EXPONENT = -80  # Below it, a float32 exponential is subnormal, which is slow.


def evaluate_with_numpy(model, points: FloatArray) -> FloatArray:
    """Return the decision values of a fitted `SVC`, several times as fast as libSVM's scalar loop does."""
    # -gamma |p - v|^2 is one matrix product. It needs float64, but its exponential does not.
    points, vectors = points.astype(float), model.support_vectors_
    point_terms = np.column_stack([points, (points**2).sum(axis=1), np.ones(len(points))])
    vector_terms = -model.gamma * np.vstack([-2 * vectors.T, np.ones(len(vectors)), (vectors**2).sum(axis=1)])

    def evaluate_batch(batch):
        exponents = (batch @ vector_terms).astype(np.float32)
        return np.exp(exponents.clip(min=_MIN_EXPONENT)).astype(float) @ model.dual_coef_[0]

    batches = np.array_split(point_terms, len(points) // 32 + 1)
    return np.concatenate(list(map(evaluate_batch, batches))) + model.intercept_


def run_paper_method_on_libsvm(recording: Recording, paper: Paper, evaluate=None) -> list[list[BoolArray]]:
    """Run the method with scikit-learn's libSVM and SciPy's k-d tree. The frames must have normals.

    Args:
        evaluate: Replaces `SVC.decision_function`.

    Returns:
        Each frame's moving mask, for the initial result and after each refinement.
    """
    from scipy.spatial import KDTree
    from sklearn.svm import SVC

    evaluate = evaluate or SVC.decision_function
    frames = list(recording)
    rng = np.random.default_rng(paper.seed)
    all_points = np.concatenate([frame.points for frame in frames])
    centre = (all_points.max(axis=0) + all_points.min(axis=0)) / 2
    half_extent = np.ptp(all_points, axis=0).max() / 2

    def label_samples(index: int, rows: Indices) -> FloatArray:
        query = frames[index]
        reference = frames[index + paper.r if index + paper.r < len(frames) else index - paper.r]
        pairs = KDTree(query.points[rows]).sparse_distance_matrix(
            KDTree(reference.points), paper.theta_fg, output_type="ndarray"
        )
        cosines = (query.normals[rows[pairs["i"]]] * reference.normals[pairs["j"]]).sum(axis=1)
        pairs = pairs[cosines > paper.normals]
        distances = np.full(len(rows), np.inf)
        np.minimum.at(distances, pairs["i"], pairs["v"])
        signs = (distances > paper.theta_fg).astype(int) - (distances < paper.theta_bg)
        return np.column_stack([(query.points[rows] - centre) / half_extent, signs])[signs != 0]

    point_counts = [len(frame.points) for frame in frames]
    batches = [
        label_samples(index, rng.permutation(point_counts[index])[: round(paper.share * point_counts[index])])
        for index in range(0, len(frames), paper.k)
    ]
    results = []
    for refinement in range(paper.refinements + 1):
        samples = np.concatenate(batches)
        model = SVC(C=paper.cost, gamma=paper.gamma).fit(samples[:, :3], samples[:, 3])
        values_by_frame = [evaluate(model, (frame.points - centre) / half_extent) for frame in frames]
        results.append([values > 0 for values in values_by_frame])
        if refinement < paper.refinements:
            batches += [
                label_samples(index, np.flatnonzero(np.abs(values) <= paper.tau / half_extent))
                for index, values in enumerate(values_by_frame)
            ]
    return results
