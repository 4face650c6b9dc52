import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Produced;

/** Does a {@link Job} in Kafka Streams, at least once, until it is killed. */
final class Peer {
    private Peer() {}

    public static void main(String[] args) {
        Job job = Job.parse(args);
        StreamsBuilder builder = new StreamsBuilder();
        KStream<byte[], byte[]> records =
                builder.stream(job.from(), Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()));
        if (job.redacts() && job.registry().isPresent()) {
            Registry registry = new Registry(job.registry().get(), job.to() + "-value");
            records = records.processValues(() -> new AvroRedactor(registry));
        } else if (job.redacts()) {
            records = records.mapValues(Redactor::redact);
        }
        records.to(job.to(), Produced.with(Serdes.ByteArray(), Serdes.ByteArray()));
        new KafkaStreams(builder.build(), settings(job)).start();
    }

    static Properties settings(Job job) {
        Properties settings = new Properties();
        settings.putAll(job.consumer());
        settings.putAll(job.producer());
        settings.put(StreamsConfig.APPLICATION_ID_CONFIG, job.group());
        settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.AT_LEAST_ONCE);
        settings.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, 1000);
        settings.put(StreamsConfig.NUM_STREAM_THREADS_CONFIG, Runtime.getRuntime().availableProcessors());
        return settings;
    }
}
