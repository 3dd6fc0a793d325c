import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;

/** Makes the HBase table "lines" if it is absent, and prints each row's value in the column f:line. */
public final class Table {
  private Table() {}

  public static void main(String[] arguments) throws Exception {
    TableName name = TableName.valueOf("lines");
    try (Connection hbase = ConnectionFactory.createConnection(); Admin admin = hbase.getAdmin()) {
      if (!admin.tableExists(name)) {
        admin.createTable(TableDescriptorBuilder.newBuilder(name)
            .setColumnFamily(ColumnFamilyDescriptorBuilder.of("f")).build());
      }
      for (Result row : hbase.getTable(name).getScanner(new Scan())) {
        System.out.println(Bytes.toString(row.getValue(Bytes.toBytes("f"), Bytes.toBytes("line"))));
      }
    }
  }
}
