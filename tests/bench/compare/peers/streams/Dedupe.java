import java.nio.file.Path;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.FixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** Passes on the first record of each key, exactly once and with a RocksDB store, until it is killed. */
final class Dedupe implements FixedKeyProcessor<byte[], byte[], byte[]> {
    private static final String STORE = "seen";
    private static final byte[] SEEN = {1};

    private FixedKeyProcessorContext<byte[], byte[]> context;
    private KeyValueStore<byte[], byte[]> store;

    public static void main(String[] args) {
        Job job = Job.parse(args);
        StreamsBuilder builder = new StreamsBuilder();
        builder.addStateStore(Stores.keyValueStoreBuilder(
                Stores.persistentKeyValueStore(STORE), Serdes.ByteArray(), Serdes.ByteArray()));
        builder.stream(job.from(), Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
                .processValues(Dedupe::new, STORE)
                .to(job.to(), Produced.with(Serdes.ByteArray(), Serdes.ByteArray()));
        Properties settings = Peer.settings(job);
        settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
        settings.put(StreamsConfig.STATE_DIR_CONFIG, Path.of(System.getProperty("java.io.tmpdir"), "copy").toString());
        // The process that follows a killed one need not wait for its session to end.
        settings.put("main.consumer.group.instance.id", "peer");
        new KafkaStreams(builder.build(), settings).start();
    }

    @Override
    public void init(FixedKeyProcessorContext<byte[], byte[]> context) {
        this.context = context;
        store = context.getStateStore(STORE);
    }

    @Override
    public void process(FixedKeyRecord<byte[], byte[]> record) {
        if (store.get(record.key()) == null) {
            store.put(record.key(), SEEN);
            context.forward(record);
        }
    }
}
