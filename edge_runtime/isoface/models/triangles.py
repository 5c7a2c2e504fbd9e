"""The triangles of MediaPipe's face mesh."""

import ast

import numpy as np

from isoface.models.downloads import fetch_wheel_member
from isoface.utils.array_types import IntArray


def load_mesh_triangles() -> IntArray:
    """(852, 3) vertex indices. The eyes and the mouth are open holes."""
    source = fetch_wheel_member(
        "mediapipe==0.10.21",
        "mediapipe/python/solutions/face_mesh_connections.py",
        "cc7171e44d0612db38720cb2fd2516c395992cdd7457efe341543be6f3c22d87",
    )
    # Parsed, not executed: the resulting set would lose the order, three edges per triangle.
    edges = next(
        ast.literal_eval(statement.value.args[0])
        for statement in ast.parse(source.read_bytes()).body
        if isinstance(statement, ast.Assign)
        and isinstance(statement.value, ast.Call)
        and ast.unparse(statement.targets[0]) == "FACEMESH_TESSELATION"
    )
    return np.array(edges, dtype=np.int64)[:, 0].reshape(-1, 3)
