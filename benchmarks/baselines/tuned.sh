#!/bin/sh
# The same steps, by someone who knows the tools: uv, ccache, and all that can be kept is kept.
# uv, ccache and auditwheel are on the PATH. CCACHE_DIR and PYTHONPYCACHEPREFIX outlive the clone.
# Usage, in a clone: tuned.sh PYPROJECT TORCH_ARGUMENT...
set -eu
cmp -s "$1" pyproject.toml || cp "$1" pyproject.toml
shift

if [ ! -d ../build-env ]; then
  uv venv --python "$PYTHON" ../build-env
  uv pip install --python ../build-env "$@" build scikit-build-core cmake ninja
  uv venv --python "$PYTHON" ../test-env
  uv pip install --python ../test-env "$@" pytest
fi
export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache
rm -rf ../raw dist
PATH="$PWD/../build-env/bin:$PATH" python -m build --wheel --no-isolation \
  --skip-dependency-check -Cbuild-dir=../build --outdir ../raw
auditwheel repair --exclude 'libtorch*' --exclude 'libc10*' --wheel-dir dist ../raw/*.whl

uv pip install --python ../test-env --no-deps --reinstall dist/*.whl
project=$PWD
cd ..
test-env/bin/python "$project/tests/smoke.py"
test-env/bin/pytest -q -p no:cacheprovider "$project/tests/kernels"
