# shellcheck shell=bash disable=SC2016,SC2154
# Tries the tarball and the Containerfile in a clean Debian. Sourced by tests/run, after package.sh and debian.sh.

check_package() {
    ((EUID == 0)) || { echo "The check needs root, for debootstrap and chroot." >&2 && return 1; }
    make_package
    cp "$tarball.sha256" target/dist/first.sha256
    make_package
    step "Check that packaging twice makes the same bytes"
    (cd target/dist && sha256sum --check first.sha256 && rm first.sha256)

    fetch_debian
    fetch_kafka
    step "Start Kafka"
    make_scratch
    start_broker "$scratch"
    kafka_tool TopicCommand --create --topic orders --partitions 1
    printf '%s\n' '{"total":250,"email":"ada@example.com"}' '{"total":5}' '{"total":101,"email":"bo@example.com"}' |
        kafka_tool ConsoleProducer --topic orders

    check_tarball
    check_image
    rm -rf "$root"
}

check_tarball() {
    local unit=usr/local/lib/systemd/system/spout@.service start
    step "Run the tarball's binary in a Debian with nothing else"
    new_root
    tar -xzf "$tarball" --strip-components 1 --no-overwrite-dir -C "$root/usr/local"
    expect "compilers" "" "$(in_root 0:0 bash -c 'command -v cargo rustc cc')"
    in_root nobody:nogroup SPOUT_CACHE=/tmp/cache spout demo | grep 'A FLAKY RECORD'
    write_pipeline tarball
    read -ra start < <(sed -n 's/%i/tarball/; s/^ExecStart=//p' "$root/$unit")
    in_root nobody:nogroup SPOUT_CACHE=/tmp/cache timeout 120 "${start[@]}"
    expect_output tarball

    step "Try its manual pages, completions and units"
    in_root 0:0 DEBIAN_FRONTEND=noninteractive sh -ec 'apt-get update -qq
        apt-get install -qq --no-install-recommends man-db bash-completion zsh fish systemd' >"$scratch/apt.log" 2>&1 ||
        { tail "$scratch/apt.log" >&2 && return 1; }
    in_root nobody:nogroup man spout-plugin-build | grep -E '^ +spout plugin build'
    expect "the warnings of man" "" "$(in_root 0:0 sh -c \
        'for page in /usr/local/share/man/man1/*; do man --warnings -l "$page"; done' 2>&1 >/dev/null)"
    expect "Bash's completion" inspect "$(in_root 0:0 bash -c 'source /usr/share/bash-completion/bash_completion
        __load_completion spout; COMP_WORDS=(spout plugin insp) COMP_CWORD=2; _spout spout insp plugin; echo $COMPREPLY')"
    expect "Zsh's completion" _spout "$(in_root 0:0 zsh -c 'autoload compinit; compinit -D; echo $_comps[spout]')"
    # The manual tells users of Debian's Fish to do this.
    in_root 0:0 ln -s /usr/local/share/fish/vendor_completions.d/spout.fish /etc/fish/completions
    expect "Fish's completion" inspect "$(in_root 0:0 fish -c 'complete -C "spout plugin insp"' | cut -f1)"
    expect "the warnings of systemd" "" \
        "$(in_root 0:0 systemd-analyze verify spout@orders.service spout-serve.service 2>&1 || echo failed)"
}

# Follows the Containerfile's last stage with no container engine. The tarball's binary stands in for the first stage's.
check_image() {
    local instruction rest user=0:0 environment=() entrypoint=()
    step "Follow the Containerfile's last stage"
    new_root
    # Without -r, `read` joins continued lines, as an engine does.
    # shellcheck disable=SC2162
    while read instruction rest; do
        case $instruction in
            RUN) in_root "$user" "${environment[@]}" sh -c "$rest" </dev/null >"$scratch/run.log" 2>&1 ||
                { tail "$scratch/run.log" >&2 && return 1; } ;;
            COPY) tar -xzOf "$tarball" --wildcards '*/bin/spout' | install /dev/stdin "$root/${rest##* }" ;;
            ENV) environment+=("$rest") ;;
            USER) user=$rest ;;
            ENTRYPOINT) read -ra entrypoint < <(tr -d '[]",' <<<"$rest") ;;
            FROM | WORKDIR | EXPOSE | CMD | '#' | '') ;;
            *) echo "The check cannot follow $instruction." >&2 && return 1 ;;
        esac
    done < <(tac docs/examples/Containerfile | sed '/^FROM /q' | tac)

    expect "the image's user" spout "$(in_root "$user" whoami)"
    test -s "$root/etc/ssl/certs/ca-certificates.crt"
    write_pipeline image
    # shellcheck disable=SC2034 # in_root reads it.
    local read_only=yes cached
    expect "a write to /tmp" refused "$(in_root "$user" touch /tmp/file 2>/dev/null || echo refused)"
    cached=$(in_root "$user" "${environment[@]}" sh -c '"$@" && ls "$SPOUT_CACHE" | wc -l' sh \
        timeout 120 "${entrypoint[@]}" run /etc/spout/image.toml)
    expect "the entries in the cache" 1 "$cached"
    expect_output image
}

# Usage: write_pipeline NAME
write_pipeline() {
    install -D -m 644 /dev/stdin "$root/etc/spout/$1.toml" <<END
kafka.bootstrap.servers = "$SPOUT_TEST_BROKER"
source = { topics = ["orders"], end = "latest" }
transform = [{ jq = 'select(.total > 100) | .email = "***"' }]
sink = [{ type = "kafka", topic = "orders.$1", create = true }]
END
}

# Usage: expect_output NAME
# Java's consumer reads the topic, until nothing more has come for a while.
expect_output() {
    expect "the topic orders.$1" $'{"total":101,"email":"***"}\n{"total":250,"email":"***"}' \
        "$(kafka_tool consumer.ConsoleConsumer --topic "orders.$1" --partition 0 --offset earliest --timeout-ms 5000 \
            2>/dev/null | sort)"
}

# Usage: kafka_tool CLASS FLAG...
kafka_tool() {
    java -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp 'tests/kafka/libs/*' \
        "org.apache.kafka.tools.$1" --bootstrap-server "$SPOUT_TEST_BROKER" "${@:2}"
}

# Usage: expect WHAT EXPECTED ACTUAL
expect() {
    [[ $3 == "$2" ]] || { printf 'Wrong: %s.\nExpected: %s\nFound: %s\n' "$@" >&2 && return 1; }
    echo "As expected: $1" >&2
}
