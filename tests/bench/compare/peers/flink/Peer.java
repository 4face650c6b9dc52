import java.util.List;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Does a {@link Job} in Flink, at least once, until it is killed. All operators are chained, in one JVM. */
final class Peer {
    private static final TypeInformation<byte[]> BYTES = PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO;
    private static final TypeInformation<Tuple2<byte[], byte[]>> KEY_AND_VALUE = Types.TUPLE(BYTES, BYTES);

    /** Flink's servers listen on every interface unless they are told otherwise. */
    private static final List<String> ADDRESSES = List.of(
            "jobmanager.bind-host", "jobmanager.rpc.address",
            "taskmanager.bind-host", "taskmanager.host",
            "rest.bind-address", "rest.address");

    private Peer() {}

    public static void main(String[] args) throws Exception {
        Job job = Job.parse(args);
        int cores = Runtime.getRuntime().availableProcessors();
        StreamExecutionEnvironment flink = StreamExecutionEnvironment.createLocalEnvironment(cores, settings());
        DataStream<Tuple2<byte[], byte[]>> records =
                flink.fromSource(source(job), WatermarkStrategy.noWatermarks(), job.from());
        if (job.redacts()) {
            records = records.map(record -> Tuple2.of(record.f0, Redactor.redact(record.f1)), KEY_AND_VALUE);
        }
        records.sinkTo(sink(job));
        flink.execute(job.group());
    }

    private static Configuration settings() {
        Configuration settings = new Configuration();
        ADDRESSES.forEach(key -> settings.setString(key, "127.0.0.1"));
        settings.setString("rest.bind-port", "0");
        settings.setString("pipeline.object-reuse", "true");
        settings.setString("execution.checkpointing.interval", "1s");
        settings.setString("execution.checkpointing.mode", "AT_LEAST_ONCE");
        settings.setString("restart-strategy.type", "none");
        return settings;
    }

    private static KafkaSource<Tuple2<byte[], byte[]>> source(Job job) {
        return KafkaSource.<Tuple2<byte[], byte[]>>builder()
                .setProperties(job.consumer())
                .setProperty("register.consumer.metrics", "false")
                .setGroupId(job.group())
                .setTopics(job.from())
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setDeserializer(new Reader())
                .build();
    }

    private static KafkaSink<Tuple2<byte[], byte[]>> sink(Job job) {
        String topic = job.to();
        KafkaRecordSerializationSchema<Tuple2<byte[], byte[]>> writer =
                (record, context, timestamp) -> new ProducerRecord<>(topic, null, timestamp, record.f0, record.f1);
        return KafkaSink.<Tuple2<byte[], byte[]>>builder()
                .setKafkaProducerConfig(job.producer())
                .setProperty("register.producer.metrics", "false")
                .setDeliveryGuarantee(DeliveryGuarantee.AT_LEAST_ONCE)
                .setRecordSerializer(writer)
                .build();
    }

    private static final class Reader implements KafkaRecordDeserializationSchema<Tuple2<byte[], byte[]>> {
        private static final long serialVersionUID = 1;

        @Override
        public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<Tuple2<byte[], byte[]>> out) {
            out.collect(Tuple2.of(record.key(), record.value()));
        }

        @Override
        public TypeInformation<Tuple2<byte[], byte[]>> getProducedType() {
            return KEY_AND_VALUE;
        }
    }
}
