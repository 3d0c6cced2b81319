"""The published object scores of `segment`. MOVESIFT_DATA names the directory of the sets."""

from movesift import segment
from movesift.metrics.objects import score_segmentation
from movesift.metrics.points import score_moving_points
from tests.support.real_sets import load_into_memory
from tests.support.scripted_user import measure_answer_effect


def test_city_traffic(real_data_directory):
    recording, truth = load_into_memory(real_data_directory / "pandaset")
    result = segment(recording)
    scores = score_segmentation(recording, result.labels, truth) | score_moving_points(result.moving, truth)
    limits = {
        "iou": 0.92,
        "ghosts_removed": 0.9,
        "map_preserved": 0.999,
        "object_recall": 0.75,
        "association": 0.65,
    }
    assert not {name: scores[name] for name, limit in limits.items() if scores[name] < limit}
    assert measure_answer_effect(result, truth) > 0.5
    assert score_moving_points(segment(recording, online=True).moving, truth)["iou"] > 0.78


def test_ten_answers_correct_the_paper_preset(real_data_directory):
    recording, truth = load_into_memory(real_data_directory / "bridge")
    assert measure_answer_effect(segment(recording, preset="paper"), truth) > 0.8
