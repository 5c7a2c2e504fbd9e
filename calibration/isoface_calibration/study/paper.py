"""The paper's identification rates on UHDB31, in percent."""

from isoface_calibration.study.conditions import METHODS, NEAREST, RENDERING, SHAPES, make_condition

# Normalization, then rendering; each with the personalized, then the mean shape.
_TABLE_1 = {
    "hog": (51.8, 53.2, 83.0, 77.3),
    "bsif": (73.2, 71.2, 65.7, 62.9),
    "lbp": (65.9, 57.4, 62.1, 59.3),
    "sift": (75.8, 76.8, 1.0, 0.0),
    "brisk": (64.4, 68.0, 1.6, 0.4),
    "freak": (56.2, 55.0, 0.9, 0.0),
}
# The nearest pose at 0° and 6° of noise, and sparse coding at 6°.
_TABLE_2 = {"hog": (64.1, 55.8, 80.7), "bsif": (53.8, 42.6, 60.8), "lbp": (41.9, 31.9, 51.5)}

_COLUMNS = [(method, shape) for method in METHODS for shape in SHAPES]
RATES = {
    make_condition(method, feature, shape): rate
    for feature, rates in _TABLE_1.items()
    for (method, shape), rate in zip(_COLUMNS, rates, strict=True)
}
for _feature, (_exact, _noisy, _sparse) in _TABLE_2.items():
    RATES[make_condition(RENDERING, _feature, rule=NEAREST)] = _exact
    RATES[make_condition(RENDERING, _feature, noise=6, rule=NEAREST)] = _noisy
    RATES[make_condition(RENDERING, _feature, noise=6)] = _sparse
