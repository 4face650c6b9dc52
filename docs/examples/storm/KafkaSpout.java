import java.math.BigDecimal;
import java.util.Map;
import org.apache.storm.Config;
import org.apache.storm.shade.net.minidev.json.JSONArray;
import org.apache.storm.shade.net.minidev.json.JSONObject;
import org.apache.storm.spout.ShellSpout;
import org.apache.storm.topology.IRichSpout;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.tuple.Fields;

/** Runs {@code spout storm FILE} as a spout. Its tasks share the partitions as one consumer group. */
public final class KafkaSpout extends ShellSpout implements IRichSpout {
    public KafkaSpout(String binary, String pipelineFile) {
        super(binary, "storm", pipelineFile);
        // The pipeline file is not among the topology jar's resources.
        changeChildCWD(false);
    }

    /** The streams of the pipeline's plugin. These are the ones that it has with no plugin. */
    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
        declarer.declareStream("default", new Fields("key", "value"));
    }

    /** Lets workers exchange the classes that Storm makes of binary values, JSON values and long decimals. */
    @Override
    public Map<String, Object> getComponentConfiguration() {
        Config config = new Config();
        config.registerSerialization(JSONObject.class);
        config.registerSerialization(JSONArray.class);
        config.registerSerialization(BigDecimal.class);
        return config;
    }
}
