# shellcheck shell=bash
# The broker that tests share. Sourced by tests/run, from the repository's root.

# Brokers are of the version in SPOUT_TEST_KAFKA_VERSION, if that is set. The Java client is always the one in pom.xml.
fetch_kafka() {
    fetch_jars libs
    [[ tests/kafka/classes/IamValidator.class -nt tests/kafka/IamValidator.java ]] ||
        javac -Xlint:all,-path -Werror -proc:none -cp 'tests/kafka/libs/*' -d tests/kafka/classes tests/kafka/IamValidator.java
    if [[ -n ${SPOUT_TEST_KAFKA_VERSION:-} ]]; then
        fetch_jars "libs-$SPOUT_TEST_KAFKA_VERSION" "-Dkafka.version=$SPOUT_TEST_KAFKA_VERSION"
        export SPOUT_TEST_KAFKA_LIBS=$PWD/tests/kafka/libs-$SPOUT_TEST_KAFKA_VERSION
    fi
}

# Usage: fetch_jars FOLDER [MAVEN_FLAG]
fetch_jars() {
    local kafka=tests/kafka folder=$1
    shift
    if ! cmp -s $kafka/pom.xml "$kafka/$folder/pom.xml"; then
        rm -rf "${kafka:?}/$folder"
        mvn -q -B -f $kafka/pom.xml "$@" dependency:copy-dependencies -DoutputDirectory="$folder" >&2
        cp $kafka/pom.xml "$kafka/$folder/"
    fi
}

# Picks ports below those that the system hands out and those that tests pick, so that none is taken before its server is up.
free_ports() {
    python3 -c '
import contextlib, random, socket, sys
held = []
while len(held) < int(sys.argv[1]):
    with contextlib.suppress(OSError):
        held.append(socket.create_server(("127.0.0.1", random.randrange(10_000, 20_000))))
print(*(each.getsockname()[1] for each in held))' "$1"
}

# Usage: start_broker FOLDER
# Sets broker_pid, and exports what tests need to find the broker.
start_broker() {
    local folder=$1 controller plain tls mtls sasl sasl_tls
    read -r controller plain tls mtls sasl sasl_tls < <(free_ports 6)
    export SPOUT_TEST_BROKER=127.0.0.1:$plain
    export SPOUT_TEST_BROKER_TLS=127.0.0.1:$tls
    export SPOUT_TEST_BROKER_MTLS=127.0.0.1:$mtls
    export SPOUT_TEST_BROKER_SASL=127.0.0.1:$sasl
    export SPOUT_TEST_BROKER_SASL_TLS=127.0.0.1:$sasl_tls
    export SPOUT_TEST_KEYS=$folder/keys

    local listeners=CONTROLLER://127.0.0.1:$controller,PLAINTEXT://$SPOUT_TEST_BROKER
    listeners+=,SSL://$SPOUT_TEST_BROKER_TLS,MTLS://$SPOUT_TEST_BROKER_MTLS
    listeners+=,SASL_PLAINTEXT://$SPOUT_TEST_BROKER_SASL,SASL_SSL://$SPOUT_TEST_BROKER_SASL_TLS

    tests/kafka/keys "$SPOUT_TEST_KEYS"
    # With the usual short session, a broker that is late with a heartbeat would lose its partitions for a moment.
    SPOUT_TEST_KAFKA_PROPERTIES=$'broker.session.timeout.ms=600000\n'${SPOUT_TEST_KAFKA_PROPERTIES:-} \
        tests/kafka/node "$folder" 1 "1@127.0.0.1:$controller" "$listeners" >"$folder/log" 2>&1 &
    broker_pid=$!

    wait_for_server Kafka "$broker_pid" "$folder/log" grep -qs 'Kafka Server started' "$folder/log"
}

# Usage: wait_for_server NAME PID LOG COMMAND...
# Waits until COMMAND succeeds. If the server dies or takes too long, this shows the end of its log and fails.
wait_for_server() {
    local name=$1 pid=$2 log=$3 deadline=$((SECONDS + 180))
    shift 3
    until "$@"; do
        if ! kill -0 "$pid" 2>/dev/null || ((SECONDS > deadline)); then
            echo "$name did not start:" >&2
            tail -n 40 "$log" >&2
            return 1
        fi
        sleep 0.2
    done
}

stop_broker() {
    if [[ -n ${broker_pid:-} ]]; then
        kill -KILL "$broker_pid" 2>/dev/null || true
        wait "$broker_pid" 2>/dev/null || true
        broker_pid=
    fi
}

print_broker_environment() {
    local name
    for name in "${!SPOUT_TEST_BROKER@}" "${!SPOUT_TEST_KAFKA_@}" SPOUT_TEST_KEYS; do
        printf 'export %s=%q\n' "$name" "${!name}"
    done
}
