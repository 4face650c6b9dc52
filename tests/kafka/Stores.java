import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;

/** Writes Java's stores into the current folder, from its client.p12 and the folder of keys that is named. */
public class Stores {
    private static final String PASSWORD = "open-sesame";
    private static String keys;

    public static void main(String[] arguments) throws Exception {
        keys = arguments[0];
        write("trust.jks", "JKS", PASSWORD);
        write("both.jks", "JKS", PASSWORD, PASSWORD);
        write("both.p12", "PKCS12", PASSWORD, PASSWORD);
        write("both.jceks", "JCEKS", PASSWORD, PASSWORD);
        write("own-password.jks", "JKS", "s\u00e9same-\u4e00", "key-sesame");
        write("two-keys.jks", "JKS", PASSWORD, PASSWORD, PASSWORD);
        // Since version 18, Java's own cacerts is like this.
        System.setProperty("keystore.pkcs12.certProtectionAlgorithm", "NONE");
        System.setProperty("keystore.pkcs12.macAlgorithm", "NONE");
        write("unlocked.p12", "PKCS12", "");
    }

    /** The store trusts two certificates, and holds the client's key once for each of its passwords. */
    private static void write(String file, String type, String password, String... keyPasswords) throws Exception {
        KeyStore store = KeyStore.getInstance(type);
        store.load(null, null);
        for (String name : new String[] {"stranger", "ca"}) {
            try (var pem = new FileInputStream(new File(keys, name + ".crt"))) {
                store.setCertificateEntry(name, CertificateFactory.getInstance("X.509").generateCertificate(pem));
            }
        }
        KeyStore client = KeyStore.getInstance(new File("client.p12"), PASSWORD.toCharArray());
        String alias = client.aliases().nextElement();
        for (String keyPassword : keyPasswords) {
            var key = client.getKey(alias, PASSWORD.toCharArray());
            store.setKeyEntry("key" + store.size(), key, keyPassword.toCharArray(), client.getCertificateChain(alias));
        }
        try (var output = new FileOutputStream(file)) {
            store.store(output, password.toCharArray());
        }
    }
}
