# Written by `torchwheel init --github`. The cells come from torchwheel's configuration at each
# run, so a new target, torch or Python needs no change here.
name: wheels

on:
  push:
    branches: [main, master]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: wheels-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  # SETTING: where pip gets torchwheel, as git+https://HOST/OWNER/torchwheel@COMMIT or as a ./path
  # in this repository. Never give the bare name: torchwheel is not on PyPI.
  TORCHWHEEL_SOURCE: "."
  TORCHWHEEL_CACHE_DIR: ~/.cache/torchwheel

defaults:
  run:
    shell: bash
    working-directory: "."

jobs:
  cells:
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.list.outputs.matrix }}
    steps:
      - &checkout
        uses: actions/checkout@v7
        with:
          fetch-depth: 0 # a version can come from the tags
          submodules: recursive
          persist-credentials: false
      - &python
        uses: actions/setup-python@v6
        with:
          # It runs torchwheel, and is the cells' Python if the configuration names none.
          python-version: "3.11"
      - &install
        name: Install torchwheel
        working-directory: .
        run: python -m pip install "${TORCHWHEEL_SOURCE:?set it at the top of this workflow}"
      - name: List the cells
        id: list
        run: |
          matrix=$(torchwheel list --github)
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  build:
    name: ${{ matrix.id }}
    needs: cells
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.cells.outputs.matrix) }}
    env:
      CELL: ${{ matrix.id }}
    steps:
      - *checkout
      - &room
        name: Make room for CUDA torch
        if: >-
          runner.environment == 'github-hosted'
          && contains(needs.cells.outputs.matrix, '"variant": "cu')
        run: sudo rm -rf /usr/local/lib/android /usr/local/.ghcup /usr/share/dotnet
      - *python
      - *install
      # Compiled objects only: a CUDA torch for each cell would push them out of GitHub's quota.
      - uses: actions/cache@v6
        with:
          path: ${{ env.TORCHWHEEL_CACHE_DIR }}/ccache
          key: ccache-${{ matrix.id }}-${{ github.sha }}
          restore-keys: ccache-${{ matrix.id }}-
      - name: Build
        env:
          CCACHE_MAXSIZE: 1G
          CCACHE_REMOTE_STORAGE: ${{ secrets.CCACHE_REMOTE_STORAGE }} # optional
        run: |
          if compgen -G "locks/pylock.*.toml" > /dev/null; then set -- --locked; fi
          torchwheel build --verbose "$@" "$CELL"
      # Two cells can write the same file name, so each keeps its wheels and records in one folder.
      - name: Pack the wheels with their records
        run: |
          mkdir -p "$RUNNER_TEMP/cells/$CELL"
          cp dist/*.whl .torchwheel/records/*.whl.json "$RUNNER_TEMP/cells/$CELL"
      - uses: actions/upload-artifact@v7
        with:
          name: cell-${{ matrix.id }}
          path: ${{ runner.temp }}/cells
          if-no-files-found: error
          overwrite: true
          compression-level: 0

  release:
    needs:
      - cells
      - build
    runs-on: ubuntu-24.04
    # PyPI trusts this environment alone, and only a tag enters it.
    environment: ${{ github.ref_type == 'tag' && 'pypi' || '' }}
    permissions:
      contents: read
      id-token: write
    steps:
      - *checkout
      - *room
      - *python
      - *install
      # Outside the checkout, where a new file would make every wheel stale.
      - uses: actions/download-artifact@v8
        with:
          pattern: cell-*
          merge-multiple: true
          path: ${{ runner.temp }}/cells
      - name: Gather the wheels with their records
        run: |
          mkdir -p dist .torchwheel/records
          echo "*" > .torchwheel/.gitignore
          for wheel in "$RUNNER_TEMP"/cells/*/*.whl; do
            if [ ! -e "dist/${wheel##*/}" ]; then # of two with one name, the older Python's
              cp "$wheel" dist
              cp "$wheel.json" .torchwheel/records
            fi
          done
      - name: Check the release
        env:
          CCACHE_REMOTE_STORAGE: ${{ secrets.CCACHE_REMOTE_STORAGE }} # each sdist is compiled
        run: |
          if compgen -G "locks/pylock.*.toml" > /dev/null; then set -- --locked; fi
          if torchwheel release "$@"; then exit; fi
          if [ "$GITHUB_REF_TYPE" = tag ]; then exit 1; fi
          # Between releases the version is taken already, or has git's local part.
          torchwheel release --json "$@" > "$RUNNER_TEMP/review.json" || true
          python - "$RUNNER_TEMP/review.json" <<'END'
          import json, sys
          findings = json.load(open(sys.argv[1]))["findings"]
          rules = {finding["rule"] for finding in findings if finding["severity"] != "warning"}
          if rules - {"name-taken", "closed-release", "local-version"}:
              sys.exit(1)
          print("Only the version stands against this release, which matters on a tag alone.")
          END
      - name: Pack the release
        run: |
          mkdir "$RUNNER_TEMP/release"
          cp -r --parents dist .torchwheel/records "$RUNNER_TEMP/release"
      - uses: actions/upload-artifact@v7
        with:
          name: release
          path: ${{ runner.temp }}/release
          include-hidden-files: true # .torchwheel
          overwrite: true
          compression-level: 0
      - name: Publish
        if: github.ref_type == 'tag'
        run: torchwheel publish
