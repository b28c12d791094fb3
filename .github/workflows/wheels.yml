# Written by `torchwheel init --github`. The cells come from torchwheel's configuration at each
# run, so a new target, torch, Python or bundle needs no change here.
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
    permissions:
      contents: read
      actions: read # for an earlier run's times
    env:
      CELL: earlier # names the times that this job hands on
    outputs:
      matrix: ${{ steps.list.outputs.matrix }}
      bundles: ${{ steps.list.outputs.bundles }}
      tags: ${{ steps.list.outputs.tags }}
    steps:
      - &checkout
        uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0
        with:
          fetch-depth: 0 # a version can come from the tags
          submodules: recursive
          persist-credentials: false
      - &python
        uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          # It runs torchwheel, and is the cells' Python if the configuration names none.
          python-version: "3.11"
      - &install
        name: Install torchwheel
        working-directory: .
        run: python -m pip install "${TORCHWHEEL_SOURCE:?set it at the top of this workflow}"
      # They decide only which cells share a job, and no pull request can have written them.
      - name: Fetch the times of the last run
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          BRANCH: ${{ github.event.repository.default_branch }}
        run: |
          last=$(gh run list --workflow "$GITHUB_WORKFLOW" --branch "$BRANCH" --event push \
            --status success --limit 1 --json databaseId --jq '.[].databaseId') || true
          if [ -z "$last" ] || ! gh run download "$last" --name times --dir .torchwheel/times; then
            echo "No earlier run has left times, so every compilation counts the same."
          fi
      - name: List the cells
        id: list
        env:
          MOST_JOBS: 256 # SETTING: more compilations than this are merged into this many jobs
        run: |
          matrix=$(torchwheel list --github --max-jobs "$MOST_JOBS")
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"
          bundles=$(torchwheel list --github --bundles)
          echo "bundles=$bundles" >> "$GITHUB_OUTPUT"
          echo "tags=$(git tag --merged | tr '\n' ' ')" >> "$GITHUB_OUTPUT"
      - &note
        name: Note the times
        run: |
          mkdir "$RUNNER_TEMP/times"
          torchwheel list --times > "$RUNNER_TEMP/times/$CELL.json"
      - &noted
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: times-${{ env.CELL }}
          path: ${{ runner.temp }}/times
          overwrite: true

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
      # A tag can give the version, so one that is pushed meanwhile would make earlier wheels stale.
      - &tags
        name: Forget the tags that are newer than this run
        env:
          TAGS: ${{ needs.cells.outputs.tags }}
        run: |
          for tag in $(git tag --merged); do
            [[ " $TAGS " == *" $tag "* ]] || git tag --delete "$tag"
          done
      - &room
        name: Make room for CUDA torch
        if: >-
          runner.environment == 'github-hosted'
          && contains(needs.cells.outputs.matrix, '"variant": "cu')
        run: sudo rm -rf /usr/local/lib/android /usr/local/.ghcup /usr/share/dotnet
      - *python
      - *install
      # Compiled objects only: a CUDA torch for each cell would push them out of GitHub's quota.
      # A release takes none, since any other run could have written them.
      - if: github.ref_type != 'tag'
        uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0 # zizmor: ignore[cache-poisoning] it does not read the `if`
        with:
          path: ${{ env.TORCHWHEEL_CACHE_DIR }}/ccache
          key: ccache-${{ matrix.id }}-${{ github.sha }}
          restore-keys: |
            ccache-${{ matrix.id }}-
            ccache-${{ matrix.target }}-torch${{ matrix.torch }}
      - name: Build
        env:
          CCACHE_MAXSIZE: 1G
          SCCACHE_CACHE_SIZE: 1G
          CCACHE_REMOTE_STORAGE: ${{ secrets.CCACHE_REMOTE_STORAGE }} # optional
        run: |
          if compgen -G "locks/pylock.*.toml" > /dev/null; then set -- --locked; fi
          torchwheel build --verbose "$@" "$CELL"
      # Two cells can write the same file name, so each keeps its wheels and records in one folder.
      - &pack
        name: Pack the wheels with their records
        run: |
          mkdir -p "$RUNNER_TEMP/cells/$CELL"
          if [ -d .torchwheel/records/parts ]; then # of a bundle
            cd .torchwheel/records/parts
            cp --parents ./*/*.whl ./*/*.whl.json "$RUNNER_TEMP/cells/$CELL"
          else
            cp dist/*.whl .torchwheel/records/*.whl.json "$RUNNER_TEMP/cells/$CELL"
          fi
      - &upload
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ matrix.bundle && format('part-{0}@', matrix.bundle) || 'cell-' }}${{ matrix.id }}
          path: ${{ runner.temp }}/cells
          if-no-files-found: error
          overwrite: true
          compression-level: 0
      - *note
      - *noted
      # With them, `release` tries an sdist and compiles nothing again.
      - if: matrix.sdist_cells
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: objects-${{ matrix.id }}
          path: ${{ env.TORCHWHEEL_CACHE_DIR }}/ccache
          if-no-files-found: ignore
          overwrite: true
          compression-level: 0
          retention-days: 1

  # It makes each bundle of its parts and checks it, so that every later job has the same bytes.
  merge:
    name: merge ${{ matrix.id }}
    needs: [cells, build]
    if: contains(needs.cells.outputs.bundles, '"id"')
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.cells.outputs.bundles) }}
    env:
      CELL: ${{ matrix.id }}
      CELLS: ${{ join(matrix.cells, ' ') }}
    steps:
      - *checkout
      - *tags
      - *room
      - *python
      - *install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: part-${{ matrix.id }}@*
          merge-multiple: true
          path: ${{ runner.temp }}/parts
      - name: Merge
        run: |
          for wheel in "$RUNNER_TEMP"/parts/*/*/*.whl; do
            folder=.torchwheel/records/parts/$(basename "${wheel%/*}")
            mkdir -p "$folder"
            if [ ! -e "$folder/${wheel##*/}" ]; then cp "$wheel" "$wheel.json" "$folder"; fi
          done
          if compgen -G "locks/pylock.*.toml" > /dev/null; then set -- --locked; fi
          read -ra cells <<< "$CELLS"
          torchwheel build --verbose "$@" "${cells[@]}"
          rm -r .torchwheel/records/parts
      - *pack
      - *upload

  release:
    needs:
      - cells
      - build
      - merge
    # With no bundle `merge` is skipped, which would otherwise skip every job after it.
    if: >-
      !cancelled() && needs.build.result == 'success'
      && (needs.merge.result == 'success' || needs.merge.result == 'skipped')
    runs-on: ubuntu-24.04
    steps:
      - *checkout
      - *tags
      - *room
      - *python
      - *install
      # Outside the checkout, where a new file would make every wheel stale.
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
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
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: objects-*
          merge-multiple: true
          path: ${{ env.TORCHWHEEL_CACHE_DIR }}/ccache
      - name: Install the emulator of an old processor
        if: runner.environment == 'github-hosted'
        run: sudo apt-get update -qq && sudo apt-get install -qq --yes qemu-user
      - name: Check the release
        env:
          CCACHE_REMOTE_STORAGE: ${{ secrets.CCACHE_REMOTE_STORAGE }} # each sdist is built from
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
          rm -rf .torchwheel/records/parts
          cp -r --parents dist .torchwheel/records "$RUNNER_TEMP/release"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: release
          path: ${{ runner.temp }}/release
          include-hidden-files: true # .torchwheel
          overwrite: true
          compression-level: 0
      # As one artifact, so that the next run fetches them in one request.
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: times-*
          merge-multiple: true
          path: ${{ runner.temp }}/times
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: times
          path: ${{ runner.temp }}/times
          overwrite: true

  # It alone can upload, so it runs none of the project's code, and is approved after the checks.
  publish:
    needs: release
    if: ${{ !cancelled() && needs.release.result == 'success' && github.ref_type == 'tag' }}
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      contents: read
      id-token: write
    steps:
      - *checkout
      - *python
      - *install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: release
          path: ${{ runner.temp }}/release
      - name: Publish
        working-directory: ${{ runner.temp }}/release
        run: torchwheel publish
