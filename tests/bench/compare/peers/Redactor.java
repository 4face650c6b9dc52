import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParseException;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;

/**
 * The redact plugin's job, with Jackson's streaming parser. Like the plugin it builds no tree and writes no JSON: it
 * checks the whole document, and copies the bytes around each masked value.
 */
final class Redactor {
    private static final JsonFactory JSON =
            JsonFactory.builder().disable(JsonFactory.Feature.CHARSET_DETECTION).build();
    private static final String FIELD = "email";
    private static final byte[] MASK = "\"***\"".getBytes(StandardCharsets.UTF_8);

    private Redactor() {}

    /** Masks the field at any depth. A tombstone passes, and anything but one JSON document throws. */
    static byte[] redact(byte[] json) {
        if (json == null) {
            return null;
        }
        try (JsonParser parser = JSON.createParser(json)) {
            return mask(parser, json);
        } catch (IOException malformed) {
            throw new UncheckedIOException(malformed);
        }
    }

    private static byte[] mask(JsonParser parser, byte[] json) throws IOException {
        ByteArrayOutputStream masked = new ByteArrayOutputStream(json.length);
        int copied = 0;
        do {
            JsonToken token = parser.nextToken();
            if (token == null) {
                throw new JsonParseException(parser, "no document");
            }
            if (token == JsonToken.FIELD_NAME && FIELD.equals(parser.currentName())) {
                parser.nextToken();
                masked.write(json, copied, (int) parser.currentTokenLocation().getByteOffset() - copied);
                masked.writeBytes(MASK);
                parser.skipChildren().finishToken();
                copied = (int) parser.currentLocation().getByteOffset();
            }
        } while (!parser.getParsingContext().inRoot());
        if (parser.nextToken() != null) {
            throw new JsonParseException(parser, "more than one document");
        }
        masked.write(json, copied, json.length - copied);
        return masked.toByteArray();
    }
}
