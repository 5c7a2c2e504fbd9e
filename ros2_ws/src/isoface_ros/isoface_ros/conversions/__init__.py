"""Conversions between isoface values and ROS messages."""
