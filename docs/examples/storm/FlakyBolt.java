import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichBolt;
import org.apache.storm.tuple.Tuple;

/** Of the values that it has not seen before, fails every 7th and lets every 31st time out. It acks the rest. */
public final class FlakyBolt extends BaseRichBolt {
    private final Set<Object> seen = new HashSet<>();
    private transient OutputCollector collector;

    @Override
    public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector collector) {
        this.collector = collector;
    }

    @Override
    public void execute(Tuple tuple) {
        Object value = tuple.getValueByField("value");
        boolean isNew = seen.add(value);
        if (isNew && seen.size() % 7 == 0) {
            report("failed", tuple);
            collector.fail(tuple);
        } else if (isNew && seen.size() % 31 == 0) {
            report("ignored", tuple);
        } else {
            report("acked", tuple);
            collector.ack(tuple);
        }
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {}

    private static void report(String verdict, Tuple tuple) {
        System.out.println(verdict + " " + tuple.getValueByField("value") + " from task " + tuple.getSourceTask());
    }
}
