import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.net.URI;
import java.net.URLConnection;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.avro.Schema;

/** Fetches each schema of the input once, and registers it under the output's subject. All threads share it. */
final class Registry {
    /** A schema of the input, and the id that it has in the output. */
    record Entry(Schema schema, int outputId) {}

    private final ObjectMapper json = new ObjectMapper();
    private final Map<Integer, Entry> entries = new ConcurrentHashMap<>();
    private final String url;
    private final String subject;

    Registry(String url, String subject) {
        this.url = url;
        this.subject = subject;
    }

    Entry find(int inputId) {
        return entries.computeIfAbsent(inputId, id -> {
            try {
                String text = answer(open("/schemas/ids/" + id)).get("schema").asText();
                return new Entry(new Schema.Parser().parse(text), register(text));
            } catch (IOException failure) {
                throw new UncheckedIOException(failure);
            }
        });
    }

    private int register(String schema) throws IOException {
        URLConnection request = open("/subjects/" + subject + "/versions");
        request.setRequestProperty("Content-Type", "application/vnd.schemaregistry.v1+json");
        request.setDoOutput(true);
        try (OutputStream body = request.getOutputStream()) {
            json.writeValue(body, Map.of("schema", schema));
        }
        return answer(request).get("id").asInt();
    }

    private URLConnection open(String path) throws IOException {
        URLConnection request = URI.create(url + path).toURL().openConnection();
        request.setRequestProperty("Accept", "application/vnd.schemaregistry.v1+json");
        return request;
    }

    private JsonNode answer(URLConnection request) throws IOException {
        try (InputStream body = request.getInputStream()) {
            return json.readTree(body);
        }
    }
}
