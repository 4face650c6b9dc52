# shellcheck shell=bash
# Fetches tools into target/. Sourced by tests/run, from the repository's root.

# Installs tools from PyPI into a private environment, and puts it on the path.
python_tools() {
    local tools=$PWD/target/python-tools
    [[ -x $tools/bin/pip ]] || python3 -m venv "$tools"
    "$tools/bin/pip" install --quiet --disable-pip-version-check "$@"
    PATH=$PATH:$tools/bin
}

# Installs the tools in tests/node/package.json, and puts them on the path.
node_tools() {
    [[ tests/node/node_modules/.package-lock.json -nt tests/node/package-lock.json ]] || npm ci --silent --prefix tests/node
    PATH=$PWD/tests/node/node_modules/.bin:$PATH
}

# Usage: conda_tool PROGRAM PACKAGE=VERSION
# Takes the program from the path if it is there, and otherwise from conda-forge.
conda_tool() {
    local tools=$PWD/target/conda-tools/$1
    PATH=$PATH:$tools/bin
    command -v "$1" >/dev/null && return
    if ! command -v micromamba >/dev/null; then
        echo "The tests need $1 on the PATH (${2#*=} is known to work), or micromamba to fetch it." >&2 && return 1
    fi
    micromamba create --quiet --yes --prefix "$tools" --override-channels --channel conda-forge "$2" >&2
}
