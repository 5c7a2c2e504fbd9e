# `make demo` and `make test` set up all that they need, in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# Extras that have no wheel on some machines. Their tests skip where they are missing.
OPTIONAL_EXTRAS := eval rosbag sfm litert train

ROS_VENV ?= .venv-ros
WITH_ROS := tests/ros/with_ros.sh $(ROS_VENV)

ARM_VENV ?= .venv-arm
# Emulation is about 150 times slower. ARM_TESTS=tests/pipeline takes several CPU hours.
ARM_TESTS ?= @tests/arm/recognition_tests.txt

.PHONY: demo test soak test-web test-ros test-tensorrt test-arm lint

demo: $(VENV)/.demo
	$(BIN)/isoface demo

test: $(VENV)/.test
	$(BIN)/python tests/prepare_models.py
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(PYTEST_ARGS)

# The load and fault runs at full length; `make test` has their short forms.
soak: $(VENV)/.test
	$(BIN)/python tests/prepare_models.py
	SOAK=full nice $(BIN)/python -m pytest tests/soak --capture=no --verbose $(PYTEST_ARGS)

# Needs Chromium or Chrome on the PATH.
test-web: $(VENV)/.browser
	$(BIN)/python tests/prepare_models.py
	$(BIN)/python -m pytest tests/browser $(PYTEST_ARGS)

$(VENV)/.browser: $(VENV)/.test
	$(INSTALL) -e ".[browser]"
	@touch $@

# Needs x86_64 Linux with cmake, g++, Python's headers, iproute2 and unshare.
test-ros: $(ROS_VENV)/.ready
	$(ROS_VENV)/bin/python tests/prepare_models.py
	$(ROS_VENV)/bin/python -c "from isoface.cli import demo_assets; demo_assets.DemoScene().close()"
	$(WITH_ROS) colcon --log-base $(ROS_VENV)/ws/log build \
		--base-paths ros2_ws/src tests/ros/stub_packages \
		--build-base $(ROS_VENV)/ws/build --install-base $(ROS_VENV)/ws/install \
		--cmake-args -DBUILD_TESTING=OFF -DCMAKE_PROJECT_INCLUDE=$(CURDIR)/tests/ros/quick_build.cmake
	$(WITH_ROS) python -m pytest tests/ros $(PYTEST_ARGS)

$(ROS_VENV)/.ready: pyproject.toml constraints.txt tests/ros/requirements.txt
	@echo "Installing isoface and ROS 2 in $(ROS_VENV)"
	PYTHON=$(PYTHON) tests/ros/install.sh $(ROS_VENV)
	@touch $@

# NVIDIA's real parser and builder. Needs x86_64 Linux, and no GPU.
test-tensorrt: $(VENV)/.tensorrt
	$(BIN)/python tests/prepare_models.py
	$(BIN)/python -m pytest tests/tensorrt --numprocesses auto --maxprocesses 4 $(PYTEST_ARGS)

$(VENV)/.tensorrt: $(VENV)/.test
	$(INSTALL) tensorrt-rtx-cu13
	@touch $@

# aarch64 wheels under emulation. Needs qemu-user and mmdebstrap.
test-arm: $(ARM_VENV)/.ready
	$(BIN)/python tests/prepare_models.py
	$(BIN)/python -c "from isoface.cli import demo_assets; demo_assets.DemoScene().close()"
	ARM_VENV=$(ARM_VENV) $(BIN)/python -m pytest tests/arm -rP $(PYTEST_ARGS)
	$(ARM_VENV)/python -m pytest $(ARM_TESTS) $(PYTEST_ARGS)

$(ARM_VENV)/.ready: tests/arm/install.sh pyproject.toml | $(VENV)/.test
	PYTHON=$(BIN)/python tests/arm/install.sh $(ARM_VENV)
	@touch $@

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=ros2_ws/src/isoface_ros:benchmarks:tests $(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing isoface in $(VENV)"
	$(INSTALL) -e ".[demo]"
	@touch $@

$(VENV)/.test: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing isoface and its extras in $(VENV)"
	$(INSTALL) -e ".[demo,dev,web]"
	@for extra in $(OPTIONAL_EXTRAS); do \
		$(INSTALL) --only-binary :all: -e ".[$$extra]" || echo "Going on without the extra '$$extra'."; \
	done
	@touch $@
