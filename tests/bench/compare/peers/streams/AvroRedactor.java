import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DatumReader;
import org.apache.avro.io.DatumWriter;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.avro.util.Utf8;
import org.apache.kafka.streams.processor.api.FixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;

/**
 * Masks a field of registry-framed Avro, through generic records. Each task has its own, so unlike a serde, which
 * threads share, it can reuse its decoder, record, encoder and buffer.
 */
final class AvroRedactor implements FixedKeyProcessor<byte[], byte[], byte[]> {
    private static final GenericData AVRO = new GenericData().setFastReaderEnabled(true);
    private static final int PREFIX_BYTES = 5;
    private static final String FIELD = "email";
    private static final Utf8 MASK = new Utf8("***");

    /** All that is made once for a schema. */
    private record Codec(
            DatumReader<GenericRecord> reader, DatumWriter<GenericRecord> writer, int field, byte[] prefix) {}

    private final Registry registry;
    private final Map<Integer, Codec> codecs = new HashMap<>();
    private final ByteArrayOutputStream buffer = new ByteArrayOutputStream();
    private final BinaryEncoder encoder = EncoderFactory.get().binaryEncoder(buffer, null);
    private BinaryDecoder decoder;
    private GenericRecord datum;
    private FixedKeyProcessorContext<byte[], byte[]> context;

    AvroRedactor(Registry registry) {
        this.registry = registry;
    }

    @Override
    public void init(FixedKeyProcessorContext<byte[], byte[]> context) {
        this.context = context;
    }

    @Override
    public void process(FixedKeyRecord<byte[], byte[]> record) {
        try {
            context.forward(record.value() == null ? record : record.withValue(redact(record.value())));
        } catch (IOException malformed) {
            throw new UncheckedIOException(malformed);
        }
    }

    private byte[] redact(byte[] framed) throws IOException {
        if (framed.length < PREFIX_BYTES || framed[0] != 0) {
            throw new IOException("the value has no schema id");
        }
        Codec codec = codecs.computeIfAbsent(ByteBuffer.wrap(framed).getInt(1), this::codec);
        decoder = DecoderFactory.get().binaryDecoder(framed, PREFIX_BYTES, framed.length - PREFIX_BYTES, decoder);
        datum = codec.reader().read(datum, decoder);

        // The reader writes into the record's strings, so the mask must not stay in the record.
        Object secret = datum.get(codec.field());
        datum.put(codec.field(), MASK);
        buffer.reset();
        encoder.writeFixed(codec.prefix());
        codec.writer().write(datum, encoder);
        encoder.flush();
        datum.put(codec.field(), secret);
        return buffer.toByteArray();
    }

    private Codec codec(int id) {
        Registry.Entry entry = registry.find(id);
        Schema schema = entry.schema();
        return new Codec(
                new GenericDatumReader<>(schema, schema, AVRO),
                new GenericDatumWriter<>(schema, AVRO),
                schema.getField(FIELD).pos(),
                ByteBuffer.allocate(PREFIX_BYTES).put((byte) 0).putInt(entry.outputId()).array());
    }
}
