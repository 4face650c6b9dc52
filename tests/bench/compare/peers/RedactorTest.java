import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;

/** Shows that the peers do all of the plugin's job, and not just what the benchmark's records need. */
final class RedactorTest {
    private RedactorTest() {}

    public static void main(String[] args) {
        masks("{'email': 'a@b.c', 'note': 'email'}", "{'email': '***', 'note': 'email'}");
        masks("[{'a': {'em\\u0061il' : {'n': [1e3]} }}, 1.50]", "[{'a': {'em\\u0061il' : '***' }}, 1.50]");
        masks("[{'email':12},{'email':null,'b':1}]", "[{'email':'***'},{'email':'***','b':1}]");
        masks("'email'", "'email'");
        for (String malformed : new String[] {"", "{'email': 1,}", "{'a': 1", "{} {}", "['\\x']", "{'email': [01]}"}) {
            try {
                redact(malformed);
            } catch (UncheckedIOException expected) {
                continue;
            }
            throw new AssertionError("accepted " + malformed);
        }
    }

    private static void masks(String json, String expected) {
        if (!redact(json).equals(expected)) {
            throw new AssertionError(json + " became " + redact(json));
        }
    }

    private static String redact(String json) {
        byte[] masked = Redactor.redact(json.replace('\'', '"').getBytes(StandardCharsets.UTF_8));
        return new String(masked, StandardCharsets.UTF_8).replace('"', '\'');
    }
}
