"""The selection of training samples."""

from types import SimpleNamespace

import numpy as np

from movesift.preprocessing.downsampling import Layer
from movesift.segmentation.classifier.training_samples import (
    classify_samples,
    select_first_per_class_and_voxel,
)
from movesift.segmentation.tracking.cluster_labels import MotionClass


def test_sample_has_the_class_of_its_cluster_or_else_of_its_layer():
    other_layer = next(layer for layer in Layer if layer != Layer.GROUND)
    frame = SimpleNamespace(
        layers=np.uint8([Layer.GROUND, other_layer, other_layer, other_layer]),
        cluster_indices=np.int32([-1, -1, 0, 1]),
    )
    cluster_labels = SimpleNamespace(motion_classes=np.uint8([MotionClass.MOVING, MotionClass.STATIC]))
    expected = [MotionClass.STATIC, MotionClass.UNCERTAIN, MotionClass.MOVING, MotionClass.STATIC]
    assert classify_samples(frame, cluster_labels).tolist() == expected


def test_downsampling_keeps_both_classes_of_a_voxel():
    samples = np.float32([[0.1, 0.1, 0.1, 1], [0.2, 0.1, 0.1, 1], [0.3, 0.1, 0.1, -1], [1.5, 0.1, 0.1, 1]])
    assert select_first_per_class_and_voxel(samples, 1.0).tolist() == [0, 2, 3]
