# shellcheck shell=bash
# Clean Debian roots, and commands in them. Sourced by tests/run, from the repository's root.

# Makes the least Debian 12 that can run apt, once.
fetch_debian() {
    local folder=$PWD/target/shipping
    [[ ! -d $folder/debian ]] || return 0
    step "Make a Debian root"
    mkdir -p "$folder"
    if ! command -v debootstrap >/dev/null; then
        command -v apt-get >/dev/null || { echo "The check needs debootstrap on the PATH." >&2 && return 1; }
        apt-get update -qq
        (cd "$folder" && apt-get download -qq debootstrap && dpkg --extract debootstrap_*.deb debootstrap && rm ./*.deb)
        local -x DEBOOTSTRAP_DIR=$folder/debootstrap/usr/share/debootstrap PATH=$PATH:$folder/debootstrap/usr/sbin
    fi
    rm -rf "$folder/debian.partial"
    # What it mounts stays in a namespace, so nothing is left mounted in a folder that is deleted later.
    unshare --mount debootstrap --variant=minbase bookworm "$folder/debian.partial" >"$folder/debootstrap.log" ||
        { tail "$folder/debootstrap.log" >&2 && return 1; }
    mv "$folder/debian.partial" "$folder/debian"
}

# Sets `root` to a fresh copy of that Debian, in place of the last.
new_root() {
    root=$PWD/target/shipping/root
    rm -rf "$root"
    cp -a target/shipping/debian "$root"
    # A container engine gives a container these too.
    cp /etc/hosts /etc/resolv.conf "$root/etc"
}

# Usage: in_root USER:GROUP [NAME=VALUE]... COMMAND...
# None of this shell's environment goes in. With `read_only` set, only /var/cache/spout can be written, as in the chart.
in_root() {
    # shellcheck disable=SC2016
    unshare --mount bash -ec '
        root=$1 read_only=$2 user=$3
        shift 3
        if [[ $read_only ]]; then
            mount --bind -o ro "$root" "$root"
            mount -t tmpfs -o mode=0777 tmpfs "$root/var/cache/spout"
        fi
        mount -t proc proc "$root/proc"
        exec chroot --userspec "$user" "$root" env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin LC_ALL=C.UTF-8 "$@"
    ' in_root "$root" "${read_only:-}" "$@"
}
