# Every target installs what it lacks: Debian packages on the system, and all else under .build.
PYTHON ?= python3
SEED ?= 1
BIN := .build/venv/bin
UV := .build/uv/bin/uv
COLLECTION := .build/ansible_collections/stacktidy/cleanup
APT := tests/lab/apt-install.sh
LIBVIRT := libvirt-daemon libvirt-daemon-driver-qemu libvirt-clients qemu-system-x86
TEST_PACKAGES := faketime proot galera-4 rsync openssl openssh-server openssh-client systemd prometheus chromium $(LIBVIRT)
REAL_PACKAGES := $(LIBVIRT) qemu-utils qemu-block-extra python3-libvirt rsync iproute2 \
	ceph-mon ceph-osd ceph-mgr ceph-common python3-rbd python3-rados openvswitch-switch ovn-central ovn-host
SECOND_LAB := $(addprefix tests/cloud/test_,volumes.py volume_repair.py ports.py port_preserve.py \
	allocations.py allocation_repair.py migration_cleanup.py stalled_moves.py snapshots.py)
SECOND_REAL_LAB := $(addprefix tests/real/test_,repairs.py forgotten_guests.py stuck_moves.py)
PURE = $$(grep -rl 'It does no I/O\.' plugins --include='*.py' | paste -sd,)
REAL := $(BIN)/python -m tests.lab.real pytest -q --durations=5

export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.build/uv/bin:$(PATH):/usr/sbin
export LC_ALL := C.UTF-8
export UV_COMPILE_BYTECODE := 1

.PHONY: help demo test test-first test-second test-plays test-oldest test-rest real real-first real-second soak long unit quick lint generate bench matrix matrix-current matrix-older matrix-ansible dist clean tools databases cloud drivers

help: ## List these targets
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile

demo: cloud ## Start a real OpenStack, make leaks, clean them up, and stop it
	@$(BIN)/python -m tests.lab.demo

test: cloud ## The linters and the tests, on real databases and a real OpenStack
	@$(APT) $(TEST_PACKAGES)
	@$(MAKE) --no-print-directory --jobs=5 test-first test-second test-plays test-oldest test-rest

# Each of these waits for half of its time, so five keep two cores busy.
test-first:
	$(BIN)/pytest -q --durations=5 tests/cloud $(addprefix --ignore=,$(SECOND_LAB))

test-second:
	LAB_NUMBER=1 $(BIN)/pytest -q --durations=5 $(SECOND_LAB)

test-plays:
	$(BIN)/pytest -q --durations=5 tests/database -m own_server

test-rest: lint unit
	$(BIN)/pytest -q --durations=5 tests/project tests/database -m "not own_server"

test-oldest:
	$$($(BIN)/python -m tests.lab.releases) -m pytest -q --durations=5 tests/database -m playbook

unit: databases ## The unit tests, and how much of the pure decisions they reach
	$(BIN)/coverage run -m pytest -q tests/unit
	$(BIN)/coverage report --include=$(PURE)

real: drivers ## The tests on real guests, with libvirt, Ceph and OVN; needs root, and uses sudo
	@[ "$$(id -u)" = 0 ] || sudo true
	@$(MAKE) --no-print-directory --jobs=2 real-first real-second

# Much of each test is waiting, so two labs are quicker than one.
real-first:
	$(REAL) tests/real $(addprefix --ignore=,$(SECOND_REAL_LAB))

real-second:
	LAB_NUMBER=1 $(REAL) $(SECOND_REAL_LAB)

soak: drivers ## 30 minutes of users and outages beside the role, on real guests; SEED picks them
	$(REAL) tests/real/test_soak.py --extra -s --seed=$(SEED)

long: drivers ## The extra tests on real guests, except the soak
	$(REAL) tests/real --extra --ignore=tests/real/test_soak.py

quick: databases ## Ruff, mypy, the unit tests and the tests that need only MariaDB
	$(BIN)/ruff check .
	$(BIN)/mypy -p ansible_collections.stacktidy.cleanup.plugins
	$(BIN)/pytest -q -m "not slow" tests/unit tests/project tests/database

lint: tools ## Ruff, mypy, ansible-lint, antsibull-docs and ansible-test sanity
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p ansible_collections.stacktidy.cleanup.plugins
	$(BIN)/mypy tests/lab tests/bench tools
	tests/lint-collection.sh

generate: tools ## Write the files that follow from the table of steps and the table of reasons
	@$(BIN)/python tools/generate.py

bench: cloud ## Time us against the peers; see docs/performance.md for ARGS
	@$(APT) percona-toolkit time chromium libvirt-clients
	$(BIN)/python -m tests.bench $(ARGS)

matrix: cloud ## The extra tests, and other releases of OpenStack, MySQL, Python and ansible-core; needs micromamba
	@$(APT) $(TEST_PACKAGES) ansible-core
	@$(MAKE) --no-print-directory --jobs=2 matrix-current matrix-older matrix-ansible

matrix-current:
	$(BIN)/pytest -q -s --durations=0 tests/matrix/test_current_openstack.py

# The other half uses the first two labs.
matrix-older:
	LAB_NUMBER=2 $(BIN)/pytest -q -s --durations=0 tests/matrix/test_older_openstack.py

matrix-ansible:
	$(BIN)/pytest -q -s --durations=0 tests/matrix/test_ansible_releases.py

dist: tools ## Build the collection's tarball; Galaxy also needs REPOSITORY=URL
	@$(BIN)/python tools/dist.py

clean: ## Stop the lab and remove .build
	@if [ -x $(BIN)/python ]; then for n in 0 1 2; do LAB_NUMBER=$$n $(BIN)/python -m tests.lab down; done; fi
	rm -rf .build

tools: .build/venv/installed
	@mkdir -p $(dir $(COLLECTION)) && ln -sfn ../../.. $(COLLECTION)

databases: tools .build/openstack/installed
	@$(APT) mariadb-server

cloud: databases
	@$(APT) rabbitmq-server

drivers: cloud
	@$(APT) $(REAL_PACKAGES)

$(UV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed; name it with PYTHON=.")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || $(APT) python3-venv
	@echo "Installing uv into .build/uv"
	@$(PYTHON) -m venv .build/uv && .build/uv/bin/pip install --quiet --disable-pip-version-check uv==0.13.15

.build/venv/installed: tests/requirements.lock | $(UV)
	@echo "Installing Ansible and the development tools into .build/venv"
	@$(UV) venv --quiet --allow-existing --python .build/uv/bin/python $(@D)
	@$(UV) pip sync --quiet --python $(@D)/bin/python $< && touch $@

.build/openstack/installed: tests/lab/requirements.lock | $(UV)
	@$(APT) gcc libc6-dev python3-dev
	@echo "Installing OpenStack into .build/openstack"
	@rm -rf .build/schemas
	@$(UV) venv --quiet --allow-existing --python .build/uv/bin/python $(@D)
	@$(UV) pip sync --quiet --python $(@D)/bin/python $< && touch $@
