# Builds what `make wheel` builds. On a version tag, attaches it to a draft release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: python release/distributions.py --python ${{ matrix.python }}
      - name: Run the wheel outside the checkout
        working-directory: ${{ runner.temp }}
        run: |
          python -m venv clean
          clean/bin/pip install --no-cache-dir "$GITHUB_WORKSPACE"/dist/*.whl
          clean/bin/python -c "import torch, tppnri._cpu, tppnri._cuda"
          clean/bin/tppnri check
          clean/bin/tppnri demo
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.python }}
          path: dist/*.whl
          if-no-files-found: error
      - uses: actions/upload-artifact@v4
        if: matrix.python == '3.11'
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --generate-notes --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
