# shellcheck shell=bash
# What the tests of Python plugins need. Sourced by tests/run, from the repository's root.

# Installs componentize-py, and apart from it the packages that a test's plugin is built with.
fetch_python_plugin_tools() {
    local packages=(fastavro==1.14.0 phonenumbers==9.0.46 pytz==2026.6) folder=target/python-plugin-packages
    python_tools componentize-py==0.25.1
    [[ -f $folder/pins && $(<"$folder/pins") == "${packages[*]}" ]] && return
    rm -rf "$folder"
    python_tools --no-compile --target "$folder" "${packages[@]}"
    echo "${packages[*]}" >"$folder/pins"
}

# Checks the template's types as `spout plugin new` lays it out, against the WIT's bindings. It needs ruff and mypy.
lint_python_template() {
    local templates=host/cli/templates world kind project sources
    fetch_python_plugin_tools
    sources=("$templates/python" tests/e2e/plugins/authoring/python)
    ruff check --quiet --no-cache --line-length 120 --target-version py311 "${sources[@]}"
    ruff format --quiet --no-cache --check --line-length 120 "${sources[@]}"
    for world in fast-transformer topic-provider; do
        kind=${world#*-}
        project=target/templates/python-$kind
        rm -rf "$project" && mkdir -p "$project/wit/deps"
        cp $templates/world.wit "$project/wit" && cp wit/plugin.wit wit/state/state.wit "$project/wit/deps"
        cp "$templates/python/$kind.py" "$project/plugin.py"
        cp $templates/python/sdk/*.py "$project"
        componentize-py --quiet --wit-path "$project/wit" --world "$world" bindings "$project"
        mypy --cache-dir target/mypy --strict --python-version 3.14 "$project"/{plugin,"spout_$kind"}.py \
            --config-file <(printf '[mypy]\n[mypy-wit_world.*,componentize_py_types]\nignore_errors = True\n')
    done
}
