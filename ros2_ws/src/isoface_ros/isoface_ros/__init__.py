"""The ROS 2 adapter for one isoface Recognizer. It uses only the API of Humble."""
