from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from isoface.tracking.association import solve_assignment


def test_assignment_is_optimal_where_greedy_matching_is_not():
    assert solve_assignment(np.array([[9.0, 8.0], [7.0, 0.0]])) == [(0, 1), (1, 0)]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    arrays.arrays(
        float,
        arrays.array_shapes(min_dims=2, max_dims=2, max_side=4),
        elements=st.one_of(st.just(0.0), st.floats(90, 110), st.floats(1e6, 1e6 + 10)),
    )
)
def test_assignment_matches_exhaustive_search_and_uses_no_forbidden_pair(affinities):
    pairs = solve_assignment(affinities)
    padded = np.zeros((4, 4))
    padded[: len(affinities), : affinities.shape[1]] = affinities
    expected = max(padded[range(4), columns].sum() for columns in permutations(range(4)))
    assert sum(affinities[pair] for pair in pairs) == pytest.approx(expected, abs=1e-6, rel=0)
    assert all(affinities[pair] > 0 for pair in pairs)
    assert len({row for row, _ in pairs}) == len({column for _, column in pairs}) == len(pairs)
