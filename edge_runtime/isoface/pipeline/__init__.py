"""The video, still-image and enrollment pipelines behind `Recognizer`."""
