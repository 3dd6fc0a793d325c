import java.io.IOException;
import java.util.Base64;
import java.util.StringJoiner;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;

/** Usage: HBaseTable create|scan TABLE. A scan prints each row as "row COLUMN:VALUE ...", in Base64. */
public final class HBaseTable {
  private static final byte[] FAMILY = Bytes.toBytes("f");

  private HBaseTable() {}

  public static void main(String[] arguments) throws IOException {
    TableName name = TableName.valueOf(arguments[1]);
    try (Connection hbase = ConnectionFactory.createConnection(); Admin admin = hbase.getAdmin()) {
      if (arguments[0].equals("scan")) {
        hbase.getTable(name).getScanner(new Scan().addFamily(FAMILY)).forEach(HBaseTable::print);
      } else if (!admin.tableExists(name)) {
        admin.createTable(TableDescriptorBuilder.newBuilder(name)
            .setColumnFamily(ColumnFamilyDescriptorBuilder.of(FAMILY)).build());
      }
    }
  }

  private static void print(Result row) {
    Base64.Encoder base64 = Base64.getEncoder();
    StringJoiner line = new StringJoiner(" ", "row ", "");
    row.getFamilyMap(FAMILY).forEach((column, value) ->
        line.add(base64.encodeToString(column) + ":" + base64.encodeToString(value)));
    System.out.println(line);
  }
}
