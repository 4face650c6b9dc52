# shellcheck shell=bash
# The schema registry that tests share. Sourced by tests/run after tests/kafka/broker.sh, from the repository's root.

APICURIO_VERSION=3.3.3
APICURIO_SHA256=8bc6751c76d963734224b01d5e7f84ccb3cb61c87d3bd77c36c35f10a5cbed63
APICURIO_JAVA=21
apicurio=$PWD/tests/registry/libs/$APICURIO_VERSION

# Sets registry_java to the first installed Java that is new enough, as the default one is often older.
find_registry_java() {
    local java version
    for java in java "${JAVA_HOME:-}/bin/java" /usr/lib/jvm/*/bin/java /usr/java/*/bin/java /opt/java/*/bin/java \
        "${HOME:-}"/.sdkman/candidates/java/*/bin/java /Library/Java/JavaVirtualMachines/*/Contents/Home/bin/java; do
        command -v "$java" >/dev/null || continue
        version=$("$java" -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p') || continue
        if ((${version:-0} >= APICURIO_JAVA)); then
            registry_java=$java
            return
        fi
    done
    echo "The tests' schema registry needs Java $APICURIO_JAVA or later, and none was found." \
        "Install such a JDK, and put it on the PATH or name its folder in JAVA_HOME." >&2
    return 1
}

fetch_registry() {
    local draft=tests/registry/libs/draft archive sum
    find_registry_java
    [[ ! -d $apicurio ]] || return 0
    rm -rf tests/registry/libs
    mvn -q -B dependency:copy -DoutputDirectory=$draft \
        -Dartifact=io.apicurio:apicurio-registry-app:$APICURIO_VERSION:tar.gz:all >&2
    archive=$draft/apicurio-registry-app-$APICURIO_VERSION-all.tar.gz
    read -r sum _ < <(openssl dgst -sha256 -r $archive)
    if [[ $sum != "$APICURIO_SHA256" ]]; then
        echo "$archive has the SHA-256 $sum, not $APICURIO_SHA256. Delete it from Maven's local repository." >&2
        return 1
    fi
    tar -xzf $archive -C $draft
    rm $archive
    mv $draft "$apicurio"
}

# Usage: start_registry FOLDER
# Sets registry_pid and returns at once, so that the broker can start meanwhile.
start_registry() {
    registry_log=$1/registry.log
    # Both listeners would otherwise take every address.
    (cd "$1" && exec "$registry_java" -Xmx384m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData \
        -Dquarkus.http.host=127.0.0.1 -Dquarkus.http.port=0 \
        -Dquarkus.management.host=127.0.0.1 -Dquarkus.management.port=0 \
        -jar "$apicurio/quarkus-run.jar") >"$registry_log" 2>&1 &
    registry_pid=$!
}

# Exports what tests need to find the registry, once it answers.
wait_for_registry() {
    wait_for_server "The schema registry" "$registry_pid" "$registry_log" find_registry
}

find_registry() {
    local origin
    origin=$(grep -Eos 'Listening on: http://[0-9.:]+[0-9]' "$registry_log") &&
        answers "${origin##* }/apis/ccompat/v7/subjects" &&
        export SPOUT_TEST_REGISTRY=${origin##* }/apis/ccompat/v7
}

answers() {
    no_proxy=127.0.0.1 python3 -c 'import sys, urllib.request as web; web.urlopen(sys.argv[1], timeout=30)' "$1" 2>/dev/null
}

stop_registry() {
    if [[ -n ${registry_pid:-} ]]; then
        kill -KILL "$registry_pid" 2>/dev/null || true
        wait "$registry_pid" 2>/dev/null || true
        registry_pid=
    fi
}
