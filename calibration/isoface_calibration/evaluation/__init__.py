"""Accuracy protocols for any recognizer that implements `SystemUnderTest`."""
