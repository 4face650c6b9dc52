import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.zip.CRC32;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Kafka's own client, as the other end of Spout's.
 *
 * <p>{@code write SERVERS TOPIC...} fills two partitions of each topic, in every codec, with transactions that overlap
 * and abort. {@code read SERVERS TOPIC...} prints a line for each record, with a checksum in place of each part.
 */
public class Logs {
    static final List<String> CODECS = List.of("none", "gzip", "snappy", "lz4", "zstd");
    static final Random RANDOM = new Random(1);

    public static void main(String[] arguments) {
        List<String> topics = Arrays.asList(arguments).subList(2, arguments.length);
        if (arguments[0].equals("write")) {
            CODECS.forEach(codec -> write(arguments[1], topics, codec));
        } else {
            topics.forEach(topic -> read(arguments[1], topic));
        }
    }

    static void write(String servers, List<String> topics, String codec) {
        try (var plain = producer(servers, codec, null);
                var one = producer(servers, codec, topics.get(0) + "-one");
                var other = producer(servers, codec, topics.get(0) + "-other")) {
            List.of(one, other).forEach(KafkaProducer::initTransactions);
            for (var aborting : List.of(one, other)) {
                List.of(one, other).forEach(KafkaProducer::beginTransaction);
                for (var producer : List.of(one, plain, other, one)) {
                    topics.forEach(topic -> send(producer, topic, producer == aborting ? "aborted" : codec));
                    producer.flush();
                }
                aborting.abortTransaction();
                (aborting == one ? other : one).commitTransaction();
            }
            topics.forEach(topic -> plain.send(new ProducerRecord<>(topic, 0, bytes(codec), bytes(codec.repeat(700_000)))));
        }
    }

    static void send(KafkaProducer<byte[], byte[]> producer, String topic, String word) {
        for (int n = 0; n < 40; n++) {
            byte[] value = n % 9 == 0 ? null : bytes((word + " ").repeat(RANDOM.nextInt(n == 7 ? 9000 : 30)));
            long timestamp = 1_700_000_000_000L + RANDOM.nextInt();
            var record = new ProducerRecord<>(topic, n % 2, timestamp, bytes("k" + RANDOM.nextInt(300)), value);
            if (n % 3 == 0) {
                record.headers().add("twice", bytes(word)).add("twice", null).add("", new byte[0]);
            }
            producer.send(record);
        }
    }

    static KafkaProducer<byte[], byte[]> producer(String servers, String codec, String transactionalId) {
        Map<String, Object> properties = new HashMap<>(Map.of("bootstrap.servers", servers, "compression.type", codec));
        properties.putAll(Map.of("max.request.size", 20_000_000, "linger.ms", 100, "retry.backoff.ms", 10));
        if (transactionalId != null) {
            properties.put("transactional.id", transactionalId);
        }
        return new KafkaProducer<>(properties, new ByteArraySerializer(), new ByteArraySerializer());
    }

    static void read(String servers, String topic) {
        Map<String, Object> properties = Map.of("bootstrap.servers", servers, "fetch.max.wait.ms", 10);
        try (var consumer = new KafkaConsumer<>(properties, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            for (int number = 0; number < consumer.partitionsFor(topic).size(); number++) {
                TopicPartition partition = new TopicPartition(topic, number);
                consumer.assign(List.of(partition));
                consumer.seek(partition, 0);
                long end = consumer.endOffsets(List.of(partition)).get(partition);
                while (consumer.position(partition) < end) {
                    consumer.poll(Duration.ofMillis(100)).forEach(Logs::print);
                }
            }
        }
    }

    static void print(ConsumerRecord<byte[], byte[]> record) {
        StringBuilder line = new StringBuilder(record.topic() + " " + record.partition() + " " + record.timestamp());
        line.append(" ").append(checksum(record.key())).append(" ").append(checksum(record.value()));
        for (Header header : record.headers()) {
            line.append(" ").append(checksum(bytes(header.key()))).append("=").append(checksum(header.value()));
        }
        System.out.println(line);
    }

    static String checksum(byte[] bytes) {
        if (bytes == null) {
            return "null";
        }
        CRC32 crc = new CRC32();
        crc.update(bytes);
        return HexFormat.of().toHexDigits((int) crc.getValue());
    }

    static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }
}
