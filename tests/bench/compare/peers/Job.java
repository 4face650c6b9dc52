import java.util.Arrays;
import java.util.Optional;
import java.util.Properties;

/** What the benchmark asks of a peer, and the client settings that both peers share. */
record Job(String servers, String group, String from, String to, boolean redacts, String lingerMillis,
        Optional<String> registry) {
    /** Reads SERVERS GROUP FROM TO copy|redact LINGER_MS [REGISTRY_URL]. With a registry, the values are Avro. */
    static Job parse(String[] args) {
        Optional<String> registry = Arrays.stream(args).skip(6).findFirst();
        return new Job(args[0], args[1], args[2], args[3], args[4].equals("redact"), args[5], registry);
    }

    Properties consumer() {
        Properties properties = client();
        properties.put("max.poll.records", "5000");
        return properties;
    }

    Properties producer() {
        Properties properties = client();
        properties.put("acks", "all");
        properties.put("linger.ms", lingerMillis);
        properties.put("batch.size", "500000");
        return properties;
    }

    /** The system sizes the socket buffers, as it does for Spout. The lines of PEER_PROPERTIES come on top. */
    private Properties client() {
        Properties properties = new Properties();
        properties.put("bootstrap.servers", servers);
        properties.put("send.buffer.bytes", "-1");
        properties.put("receive.buffer.bytes", "-1");
        System.getenv().getOrDefault("PEER_PROPERTIES", "").lines().map(line -> line.split("=", 2))
                .forEach(pair -> properties.put(pair[0], pair[1]));
        return properties;
    }
}
