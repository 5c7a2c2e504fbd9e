"""Named vertex indices of the 468-point face mesh. Left and right refer to the image."""

import numpy as np

VERTEX_COUNT = 468

FOREHEAD, CHIN, SELLION, NOSE_TIP = 10, 152, 168, 4
LEFT_EYE_OUTER, RIGHT_EYE_OUTER = 33, 263
LEFT_EYE = (33, 133, 159, 145)  # corners, then lids
RIGHT_EYE = (263, 362, 386, 374)
MOUTH_LEFT, MOUTH_RIGHT = 61, 291
UPPER_LIP, LOWER_LIP = 13, 14

# (5, 468): averages vertices into the detectors' keypoints (eyes, nose tip and mouth corners).
KEYPOINT_WEIGHTS = np.zeros((5, VERTEX_COUNT), np.float32)
for _row, _vertices in enumerate([LEFT_EYE, RIGHT_EYE, (NOSE_TIP,), (MOUTH_LEFT,), (MOUTH_RIGHT,)]):
    KEYPOINT_WEIGHTS[_row, list(_vertices)] = 1 / len(_vertices)

# The vertex for each of the 68 iBUG (300-W, dlib) landmarks, in their order.
IBUG_68 = (
    *(127, 234, 93, 132, 58, 136, 149, 148, 152, 377, 378, 365, 288, 361, 323, 454, 356),  # jaw
    *(70, 63, 105, 66, 107, 336, 296, 334, 293, 300),  # brows
    *(168, 197, 5, 4, 98, 97, 2, 326, 327),  # nose
    *(33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380),  # eyes
    *(61, 40, 37, 0, 267, 270, 291, 321, 314, 17, 84, 91),  # outer edge of the lips
    *(78, 82, 13, 312, 308, 317, 14, 87),  # inner edge
)
