"""The offline subcommands that calibrate and evaluate. `isoface --help` reads these summaries.

calibrate: fit the camera model or the score thresholds
eval: measure accuracy on labeled faces
"""
