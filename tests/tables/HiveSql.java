import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.ql.Driver;
import org.apache.hadoop.hive.ql.processors.CommandProcessorResponse;
import org.apache.hadoop.hive.ql.session.SessionState;

/** Runs each argument as a statement in Hive itself, and prints the rows. */
public class HiveSql {
    public static void main(String[] statements) throws Exception {
        HiveConf conf = new HiveConf();
        SessionState.start(conf);
        for (String statement : statements) {
            Driver driver = new Driver(conf);
            CommandProcessorResponse response = driver.run(statement.replaceFirst(";\\s*$", ""));
            if (response.getResponseCode() != 0) {
                throw response;
            }
            for (List<String> rows = new ArrayList<>(); driver.getResults(rows); rows.clear()) {
                rows.forEach(System.out::println);
            }
            driver.close();
        }
        System.exit(0);
    }
}
