from setuptools import setup

setup(
    name="isoface_ros",
    version="0.1.0",
    packages=["isoface_ros", "isoface_ros.conversions", "isoface_ros.publishers"],
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/isoface_ros"]),
        ("share/isoface_ros", ["package.xml"]),
        ("share/isoface_ros/config", ["config/fastdds.xml"]),
        ("share/isoface_ros/launch", ["launch/isoface.launch.py"]),
    ],
    entry_points={
        "console_scripts": [
            "recognizer = isoface_ros.node:main",
            "camera = isoface_ros.camera_node:main",
            "greeter = isoface_ros.greeter_node:main",
        ]
    },
)
