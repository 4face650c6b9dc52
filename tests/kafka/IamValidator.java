import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;

import java.io.IOException;
import java.net.URI;
import java.net.URLDecoder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.time.Instant;
import java.time.format.DateTimeFormatter;
import java.util.Base64;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/**
 * Stands in for MSK's check of an IAM token, in the region eu-west-1.
 *
 * <p>A key's secret is "sesame/" and its id. A session token is the time at which its keys expire. Each
 * login is added to the file keys/iam-logins, for tests to read.
 */
public class IamValidator implements AuthenticateCallbackHandler {
    private static final String HOST = "kafka.eu-west-1.amazonaws.com";

    private record Token(String value, String principalName, Long startTimeMs, long lifetimeMs, Set<String> scope)
            implements OAuthBearerToken {}

    @Override
    public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
        for (Callback callback : callbacks) {
            if (!(callback instanceof OAuthBearerValidatorCallback validation)) {
                throw new UnsupportedCallbackException(callback);
            }
            try {
                validation.token(validate(validation.tokenValue()));
            } catch (GeneralSecurityException | IOException | RuntimeException refusal) {
                validation.error("access_denied", null, null);
            }
        }
    }

    private static Token validate(String token) throws GeneralSecurityException, IOException {
        URI url = URI.create(new String(Base64.getUrlDecoder().decode(token), UTF_8));
        Map<String, String> query = new TreeMap<>();
        for (String pair : url.getRawQuery().split("&")) {
            query.put(pair.split("=")[0], pair.split("=")[1]);
        }
        query.remove("User-Agent");
        String signature = query.remove("X-Amz-Signature");
        String time = query.get("X-Amz-Date");
        String id = URLDecoder.decode(query.get("X-Amz-Credential"), UTF_8).split("/")[0];

        Instant start = DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmssX").parse(time, Instant::from);
        long end = start.plusSeconds(Long.parseLong(query.get("X-Amz-Expires"))).toEpochMilli();
        if (query.containsKey("X-Amz-Security-Token")) {
            end = Math.min(end, Instant.parse(URLDecoder.decode(query.get("X-Amz-Security-Token"), UTF_8)).toEpochMilli());
        }
        boolean isForUs = url.getHost().equals(HOST) && query.get("Action").equals("kafka-cluster%3AConnect");
        if (!isForUs || !signature.equals(sign(query, time, "sesame/" + id)) || end <= System.currentTimeMillis()) {
            throw new GeneralSecurityException();
        }
        Files.writeString(Path.of("keys", "iam-logins"), id + " " + token + "\n", CREATE, APPEND);
        return new Token(token, id, start.toEpochMilli(), end, Set.of());
    }

    private static String sign(Map<String, String> query, String time, String secret) throws GeneralSecurityException {
        String pairs = query.entrySet().stream().map(Object::toString).collect(Collectors.joining("&"));
        String request = String.join("\n", "GET", "/", pairs, "host:" + HOST, "", "host", sha256(""));
        List<String> scope = List.of(time.substring(0, 8), "eu-west-1", "kafka-cluster", "aws4_request");
        byte[] key = ("AWS4" + secret).getBytes(UTF_8);
        for (String part : scope) {
            key = hmac(key, part);
        }
        String statement = String.join("\n", "AWS4-HMAC-SHA256", time, String.join("/", scope), sha256(request));
        return HexFormat.of().formatHex(hmac(key, statement));
    }

    private static byte[] hmac(byte[] key, String text) throws GeneralSecurityException {
        Mac mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(key, "HmacSHA256"));
        return mac.doFinal(text.getBytes(UTF_8));
    }

    private static String sha256(String text) throws GeneralSecurityException {
        return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(text.getBytes(UTF_8)));
    }

    @Override
    public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> entries) {}

    @Override
    public void close() {}
}
