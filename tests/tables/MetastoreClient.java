import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import org.apache.hadoop.hive.metastore.api.FieldSchema;
import org.apache.hadoop.hive.metastore.api.Partition;
import org.apache.hadoop.hive.metastore.api.SerDeInfo;
import org.apache.hadoop.hive.metastore.api.StorageDescriptor;
import org.apache.hadoop.hive.metastore.api.Table;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore;
import org.apache.thrift.protocol.TBinaryProtocol;
import org.apache.thrift.transport.TSaslClientTransport;
import org.apache.thrift.transport.TSocket;
import org.apache.thrift.transport.TTransport;

/**
 * Usage: MetastoreClient PORT [LOCATION KEY...]
 *
 * <p>Creates the table `default.t` if it is given a location, and prints its partitions.
 */
public class MetastoreClient {
    public static void main(String[] args) throws Exception {
        TTransport transport = new TSocket("127.0.0.1", Integer.parseInt(args[0]));
        if (System.getenv("KRB5CCNAME") != null) {
            System.setProperty("javax.security.auth.useSubjectCredsOnly", "false");
            transport = new TSaslClientTransport("GSSAPI", null, "hive", "localhost",
                Collections.singletonMap("javax.security.sasl.qop", "auth-conf,auth-int,auth"),
                null, transport);
        }
        transport.open();
        ThriftHiveMetastore.Client client =
            new ThriftHiveMetastore.Client(new TBinaryProtocol(transport));
        if (args.length > 1) {
            client.create_table(table(args));
        }
        for (Partition partition : client.get_partitions("default", "t", (short) -1)) {
            System.out.println(partition.getValues() + " " + partition.getSd().getLocation());
        }
    }

    private static Table table(String[] args) {
        StorageDescriptor storage = new StorageDescriptor();
        storage.setCols(Collections.singletonList(new FieldSchema("id", "bigint", null)));
        storage.setLocation(args[1]);
        storage.setInputFormat("org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat");
        storage.setSerdeInfo(new SerDeInfo(null,
            "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe", new HashMap<>()));
        List<FieldSchema> keys = new ArrayList<>();
        for (int index = 2; index < args.length; index++) {
            keys.add(new FieldSchema(args[index], "string", null));
        }
        return new Table("t", "default", "test", 0, 0, 0, storage, keys,
            Collections.singletonMap("EXTERNAL", "TRUE"), null, null, "EXTERNAL_TABLE");
    }
}
