import java.util.List;
import org.apache.kafka.clients.admin.AdminClientConfig;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.config.ConfigException;

/**
 * Prints a line for each property of each Java client, with tabs between the client, the name, the default, and those
 * of some likely values that the client takes.
 */
public class ClientProperties {
    static final List<String> NUMBERS = List.of("0", "1", "15", "20000", "2147483647", "9223372036854775807");

    public static void main(String[] arguments) {
        print("consumer", ConsumerConfig.configDef());
        print("producer", ProducerConfig.configDef());
        print("admin", AdminClientConfig.configDef());
    }

    static void print(String client, ConfigDef definition) {
        for (ConfigDef.ConfigKey key : definition.configKeys().values()) {
            String usual = key.hasDefault() ? ConfigDef.convertToString(key.defaultValue, key.type) : null;
            System.out.print(client + "\t" + key.name + "\t" + (usual == null ? "" : usual));
            likely(key).stream().filter(value -> takes(key, value)).forEach(value -> System.out.print("\t" + value));
            System.out.println();
        }
    }

    static List<String> likely(ConfigDef.ConfigKey key) {
        return switch (key.type) {
            case BOOLEAN -> List.of("true", "false", "TRUE");
            case SHORT, INT, LONG -> NUMBERS;
            // A validator of a choice prints its words in brackets.
            case STRING -> String.valueOf(key.validator).endsWith("]")
                ? List.of(key.validator.toString().replaceAll(".*\\[|]", "").replace("PnDTnHnMn.nS", "P1DT2H0.5S").split(", "))
                : List.of();
            default -> List.of();
        };
    }

    static boolean takes(ConfigDef.ConfigKey key, String value) {
        try {
            Object parsed = ConfigDef.parseType(key.name, value, key.type);
            if (key.validator != null) {
                key.validator.ensureValid(key.name, parsed);
            }
            return true;
        } catch (ConfigException refused) {
            return false;
        }
    }
}
