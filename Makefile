PYTHON ?= python3
BIN := .venv/bin

# $(call build,FOLDER,OPTIONS) builds the site in FOLDER/_build/html. Sphinx reports a page's
# warnings only when it reads the page, so after a failure it has to forget what it has read.
build = $(BIN)/jupyter-book build . --warningiserror --keep-going --path-output $(1) $(2) \
	|| { rm -rf $(1)/_build/.doctrees; exit 1; }
# A process for each core. Each has one thread, or PyTorch would start as many in every process.
# Bytecode is kept, since many tests start another Python.
PYTEST = OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= \
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
PORT = 8000
PREVIEW = _build/pages/$(basename $(notdir $(PAGE)))

.PHONY: book serve page check pdf test test-site notebooks lint refresh restamp bench clean setup

book: setup
	@$(call build,.)
	@echo "The book is built, in _build/html. To read it, run: make serve"

# Opened as files, the pages could not download a notebook or show snippets in a search.
serve: book
	@echo "Open http://localhost:$(PORT)/ in a browser. Ctrl-C stops the server."
	@$(BIN)/python -m http.server $(PORT) --bind 127.0.0.1 --directory _build/html

page: setup
	$(if $(PAGE),,$(error Name the page, as in: make page PAGE=book/index.md))
	@BOOK_PAGE=$(PAGE) $(call build,$(PREVIEW),--all --quiet)
	@echo "Open file://$(CURDIR)/$(PREVIEW)/_build/html/$(basename $(PAGE)).html in a browser."

check: setup
	$(if $(PAGE),,$(error Name the page, as in: make page check PAGE=book/index.md))
	@PYTHONPATH=book/_ext $(BIN)/python scripts/check.py $(PAGE) $(PREVIEW)

pdf: book
	PYTHONPATH=book/_ext $(BIN)/python scripts/pdf.py _build/html

test: setup
	$(PYTEST)

test-site: book
	$(PYTEST) tests/book -m site

notebooks: book
	$(PYTEST) tests/book -m notebooks

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	node_modules/.bin/eslint --max-warnings 0 book

refresh: setup
	$(BIN)/python scripts/refresh.py $(PAGE)

restamp: setup
	$(BIN)/python scripts/restamp.py $(REPLACED)

bench: setup
	$(BIN)/python -m pip install --quiet --no-deps --requirement benchmarks/requirements.txt
	TQDM_DISABLE=1 $(BIN)/python -m benchmarks $(ONLY)

clean:
	rm -rf _build

setup:
	@$(PYTHON) scripts/environment.py $(MAKECMDGOALS)
