import java.io.File;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.util.List;
import java.util.Map;
import org.apache.logging.log4j.Level;
import org.apache.logging.log4j.core.config.Configurator;
import org.apache.storm.Config;
import org.apache.storm.LocalCluster;
import org.apache.storm.shade.org.apache.zookeeper.server.ServerCnxnFactory;
import org.apache.storm.shade.org.apache.zookeeper.server.ZooKeeperServer;
import org.apache.storm.topology.TopologyBuilder;

/** Usage: Topology SPOUT PIPELINE_FILE. Runs two spout tasks and a flaky bolt in this JVM, until it is stopped. */
public final class Topology {
    private static final String LOOPBACK = "127.0.0.1";

    private Topology() {}

    public static void main(String[] arguments) throws Exception {
        Configurator.setAllLevels("", Level.WARN);
        Configurator.setLevel("org.apache.storm.spout.ShellSpout", Level.INFO);

        TopologyBuilder topology = new TopologyBuilder();
        topology.setSpout("orders", new KafkaSpout(arguments[0], arguments[1]), 2);
        topology.setBolt("flaky", new FlakyBolt()).shuffleGrouping("orders");

        Config config = new Config();
        config.setMaxSpoutPending(1000);
        config.setMessageTimeoutSecs(3);
        // One worker then shows what would fail between several.
        config.put(Config.TOPOLOGY_TESTING_ALWAYS_TRY_SERIALIZE, true);

        localCluster().submitTopology("orders", config, topology.createTopology());
        Thread.currentThread().join();
    }

    /** A cluster that only this machine can reach. LocalCluster's own ZooKeeper would listen on every interface. */
    private static LocalCluster localCluster() throws Exception {
        File data = Files.createTempDirectory("zookeeper").toFile();
        ServerCnxnFactory zookeeper = ServerCnxnFactory.createFactory(new InetSocketAddress(LOOPBACK, 0), 0);
        zookeeper.startup(new ZooKeeperServer(data, data, 2000));
        Map<String, Object> settings = Map.of(
                Config.STORM_ZOOKEEPER_SERVERS, List.of(LOOPBACK),
                Config.STORM_ZOOKEEPER_PORT, zookeeper.getLocalPort(),
                Config.STORM_LOCAL_HOSTNAME, LOOPBACK,
                Config.TOPOLOGY_ENABLE_MESSAGE_TIMEOUTS, true);
        return new LocalCluster.Builder().withSupervisors(1).withDaemonConf(settings).build();
    }
}
