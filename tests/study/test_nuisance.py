import numpy as np
import pytest

from isoface.recognition.hog import HogFeatures
from isoface_calibration.study import nuisance


def test_fit_captures_within_class_variation_only():
    rng, (light, identity) = np.random.default_rng(0), np.eye(8, dtype=np.float32)[:2]
    people = [
        [
            HogFeatures(
                (9 * person * identity + rng.normal() * light).reshape(2, 4), np.ones((2, 1))
            )
            for _ in range(6)
        ]
        for person in range(3)
    ]
    learned = nuisance.fit_nuisance(people, 1)
    assert np.abs(learned.directions[0]) == pytest.approx(light, abs=1e-4)
    assert learned.project_out(people[2][0]) == pytest.approx(9 * identity, abs=1e-3)


def test_command_output_matches_shipped_format(london, tmp_path):
    nuisance.main([str(london), str(tmp_path / "out.npz")])
    with np.load(tmp_path / "out.npz") as arrays:
        assert arrays["mean"].size == arrays["directions"].shape[1] == 2880
        assert arrays["directions"].dtype == np.int8
        assert "CC BY" in str(arrays["credit"])
    with pytest.raises(SystemExit):
        nuisance.main([str(tmp_path), str(tmp_path / "out.npz")])
