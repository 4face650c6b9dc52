# shellcheck shell=bash
# The PostgreSQL that tests share. Sourced by tests/run, from the repository's root, after the broker's script.

# Puts PostgreSQL's programs on the path. Debian keeps them off it. Only root gets them installed.
fetch_postgres() {
    local debian=/usr/lib/postgresql folder
    if ! command -v initdb >/dev/null && ! compgen -G "$debian/*/bin/initdb" >/dev/null; then
        if ((EUID != 0)); then echo "The tests need PostgreSQL's initdb, postgres and psql on the PATH." >&2 && return 1; fi
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends postgresql >&2
    fi
    for folder in "$debian"/*/bin; do
        if [[ -x $folder/initdb ]]; then PATH=$folder:$PATH; fi
    done
}

# Its folder is apart from the other servers', as under root it belongs to another user.
start_postgres() {
    postgres_folder=$(mktemp -d)
    export SPOUT_TEST_POSTGRES
    SPOUT_TEST_POSTGRES=$(free_ports 1)
    export SPOUT_TEST_POSTGRES_KEYS=$postgres_folder/keys
    tests/postgres/server "$postgres_folder" "$SPOUT_TEST_POSTGRES" >"$postgres_folder/log" 2>&1 &
    postgres_pid=$!
    wait_for_server PostgreSQL "$postgres_pid" "$postgres_folder/log" pg_isready -q -h 127.0.0.1 -p "$SPOUT_TEST_POSTGRES"
}

stop_postgres() {
    if [[ -n ${postgres_pid:-} ]]; then
        kill -QUIT "$postgres_pid" 2>/dev/null || true
        wait "$postgres_pid" 2>/dev/null || true
        rm -rf "$postgres_folder"
        postgres_pid=
    fi
}

print_postgres_environment() {
    printf 'export %s=%q\n' SPOUT_TEST_POSTGRES "$SPOUT_TEST_POSTGRES" SPOUT_TEST_POSTGRES_KEYS "$SPOUT_TEST_POSTGRES_KEYS"
}
