# shellcheck shell=bash
# What the tests of JavaScript and TypeScript plugins need. Sourced by tests/run, from the repository's root.

# Lints the templates, and checks their types as `spout plugin new` lays them out.
lint_javascript_templates() {
    local templates=host/cli/templates source kind project
    local check=(tsc --noEmit --strict --noUncheckedIndexedAccess --checkJs --target es2023 --module preserve)
    node_tools
    biome ci --error-on-warnings $templates/{javascript,typescript} tests/bench/scale/*.js
    for source in "$templates"/javascript/*.js "$templates"/typescript/*.ts; do
        kind=$(basename "${source%.*}")
        project=target/templates/${source##*.}-$kind
        rm -rf "$project" && mkdir -p "$project"
        cp -r $templates/javascript/sdk "$project"
        cp "$source" "$project/plugin.${source##*.}"
        "${check[@]}" "$project/sdk/$kind.js"
    done
    "${check[@]}" --typeRoots tests/node/node_modules/@types --types node $templates/javascript/bundler/config.js
}
