# Each target sets up what it needs, inside this folder and ~/.cache.
PYTHON ?= python3
SCENARIOS ?= procedures cluster safety library reboot ha upgrade lifetime mixed production vm-cluster
TOOLS := ansible_collections.lockstep.kubeadm.tools
# Molecule ends with its clean-up, so the tests that have failed are shown again after it.
FAILURES := build/e2e-failures.txt
RUN := PATH="$(CURDIR)/.venv/bin:$$PATH"
# The tests start Ansible hundreds of times, and each start would compile it anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lint unit sweep default e2e generated sanity

demo: .venv/synced
	rm -rf build/demo
	$(RUN) ANSIBLE_DISPLAY_SKIPPED_HOSTS=false ansible-playbook -i inventories/demo lockstep.kubeadm.site
	@$(RUN) python tools/demo.py build/demo

quick: .venv/synced
	$(RUN) ruff check
	$(RUN) pytest -q -n auto --dist worksteal tests/unit tests/sweep -m "not thorough"

# Many of the tests wait for real servers, and the other targets take the time that this leaves.
test: .venv/synced
	$(MAKE) --jobs=4 --output-sync=target lint unit sweep default

lint: .venv/synced
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) ansible-lint

unit: .venv/synced
	$(RUN) pytest -q -n auto --dist worksteal --ignore tests/sweep

# It forks at each fault, which is slow in a process that has loaded the other tests.
sweep: .venv/synced
	$(RUN) nice pytest -q -n auto --dist worksteal tests/sweep

default: .venv/synced
	$(RUN) molecule test -s default

e2e: .venv/synced
	@test "$$(id -u)" = 0 || { echo "make e2e needs root, and the packages in docs/testing.md"; exit 1; }
	@rm -f $(FAILURES)
	for scenario in $(SCENARIOS); do \
	  $(RUN) molecule test -s $$scenario || { cat $(FAILURES) 2>/dev/null; exit 1; }; \
	done

sanity: .venv/synced
	$(RUN) python -m $(TOOLS).sanity

generated: .venv/synced
	$(RUN) python -m $(TOOLS).reference

.venv/synced: pyproject.toml uv.lock | .uv/bin/uv
	.uv/bin/uv sync --frozen --python "$$(command -v $(PYTHON))"
	touch $@

# Debian's python3 may have pip without venv's ensurepip, or the reverse.
.uv/bin/uv:
	mkdir -p .uv/bin
	if command -v uv >/dev/null; then ln -s "$$(command -v uv)" $@; \
	elif $(PYTHON) -m venv .uv >/dev/null; then .uv/bin/pip install --quiet uv; \
	else rm -rf .uv; $(PYTHON) -m pip install --quiet --target .uv uv || \
	  { echo "$(PYTHON) has neither venv nor pip: install python3-venv, or uv"; exit 1; }; fi
