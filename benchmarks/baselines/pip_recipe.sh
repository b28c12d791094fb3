#!/bin/sh
# What most projects' READMEs say: new venvs, pip, and `python -m build`.
# Usage, in a clone: pip_recipe.sh PYPROJECT TORCH_ARGUMENT...
set -eu
cp "$1" pyproject.toml
shift

"$PYTHON" -m venv ../build-env
../build-env/bin/pip install "$@" build scikit-build-core cmake ninja auditwheel patchelf
export PATH="$PWD/../build-env/bin:$PATH"
python -m build --wheel --no-isolation --outdir ../raw
auditwheel repair --exclude 'libtorch*' --exclude 'libc10*' --wheel-dir dist ../raw/*.whl

"$PYTHON" -m venv ../test-env
../test-env/bin/pip install "$@" dist/*.whl
project=$PWD
cd ..
test-env/bin/python "$project/tests/smoke.py"
test-env/bin/pip install pytest
test-env/bin/pytest -q -p no:cacheprovider "$project/tests/kernels"
