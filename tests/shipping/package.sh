# shellcheck shell=bash
# Makes the release tarball. Sourced by tests/run, from the repository's root.

# Sets `tarball` to the path of what it made. It needs neither Java nor Node.
make_package() {
    local name stage=target/dist/stage
    step "Build"
    command -v cmake >/dev/null || python_tools cmake
    cargo build --release --locked --bin spout

    step "Package"
    name=$(target/release/spout --version | tr ' ' -)-$(uname -m)-linux
    tarball=target/dist/$name.tar.gz
    rm -rf $stage target/dist/spout-*.tar.gz{,.sha256}
    lay_out_package "$stage/$name"
    check_libraries "$stage/$name/bin/spout"
    # Nothing of this machine or this moment is kept, so one binary and one commit always make the same bytes.
    tar --create --directory $stage --sort=name --format=gnu --owner=0 --group=0 --numeric-owner --mode=u+w,go=rX \
        --mtime="@${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}" "$name" | gzip --no-name >"$tarball"
    (cd target/dist && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
    echo "$tarball: $(du -h "$tarball" | cut -f1), for glibc $(glibc_needed "$stage/$name/bin/spout") or later"
    rm -rf $stage
}

# Usage: lay_out_package FOLDER
# The folder is laid out as /usr/local is, so that unpacking it there installs it.
lay_out_package() {
    local share=$1/share spout=$1/bin/spout
    mkdir -p "$1"/{bin,lib/systemd/system} "$share"/{bash-completion/completions,zsh/site-functions} \
        "$share"/{fish/vendor_completions.d,doc/spout}
    strip -o "$spout" target/release/spout
    "$spout" completions bash >"$share/bash-completion/completions/spout"
    "$spout" completions zsh >"$share/zsh/site-functions/_spout"
    "$spout" completions fish >"$share/fish/vendor_completions.d/spout.fish"
    "$spout" manual "$share/man/man1"
    cp docs/examples/systemd/*.service "$1/lib/systemd/system"
    git ls-files -z LICENSE README.md host/ARCHITECTURE.md docs | xargs -0 cp --parents -t "$share/doc/spout"
    cargo metadata --locked --format-version 1 --filter-platform "$(rustc --print host-tuple)" |
        python3 tests/shipping/notices.py >"$share/doc/spout/NOTICES"
}

# A library that the build found on this machine may be missing from the user's.
check_libraries() {
    local needed
    needed=$(objdump --private-headers "$1" | awk '$1 == "NEEDED" { print $2 }')
    if grep -Ev '^(libc|libm|libdl|librt|libpthread|libgcc_s|ld-linux[^.]*)\.so' <<<"$needed" >&2; then
        echo "The binary must need only glibc and libgcc, but it needs the libraries above." >&2 && return 1
    fi
}

glibc_needed() {
    objdump --private-headers "$1" | grep -oP 'GLIBC_\K[0-9.]+' | sort --version-sort | tail -n 1
}
