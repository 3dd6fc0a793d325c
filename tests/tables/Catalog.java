import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.Server;

/** Usage: Catalog PORT DATABASE WAREHOUSE. Serves Iceberg's own REST catalog on loopback. */
public class Catalog {
    public static void main(String[] args) throws Exception {
        // Only its own files go through this, so it needs no driver for a cloud store.
        String files = args[2].startsWith("file:") ? "hadoop.HadoopFileIO" : "inmemory.InMemoryFileIO";
        Map<String, String> properties = Map.of(
            "type", "jdbc",
            "uri", "jdbc:sqlite:" + args[1] + "?busy_timeout=30000",
            "clients", "1",
            "jdbc.schema-version", "V1",
            "warehouse", args[2],
            "io-impl", "org.apache.iceberg." + files);
        RESTCatalogAdapter adapter = new RESTCatalogAdapter(
            CatalogUtil.buildIcebergCatalog("r", properties, new Configuration(false)));
        ServletContextHandler context = new ServletContextHandler();
        context.addServlet(new ServletHolder(new RESTCatalogServlet(adapter)), "/*");
        Server server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])));
        server.setHandler(context);
        server.start();
        server.join();
    }
}
