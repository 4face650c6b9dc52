# shellcheck shell=bash
# The OCI registry and the client that tests push plugins with. Sourced by tests/run, from the repository's root.

# Puts docker-registry and oras on the path. Those that are not there yet are fetched under target/.
fetch_oci_tools() {
    local folder=$PWD/target/oci-tools
    PATH=$PATH:$folder/registry/usr/bin
    mkdir -p "$folder"
    if ! command -v docker-registry >/dev/null; then
        # Debian's package is only unpacked, as installing it would start a registry on every address.
        if ! apt-cache show docker-registry &>/dev/null && ((EUID == 0)); then apt-get update -qq; fi
        (cd "$folder" && apt-get download -qq docker-registry && dpkg -x docker-registry_*.deb registry && rm docker-registry_*.deb) >&2 ||
            { echo "The tests need docker-registry on the PATH, or apt-get to fetch it." >&2 && return 1; }
    fi
    conda_tool oras oras=1.2.3
}
