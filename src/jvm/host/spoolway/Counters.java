package spoolway;

import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import javax.management.JMException;
import javax.management.JMRuntimeException;
import javax.management.MBeanAttributeInfo;
import javax.management.MBeanServer;
import javax.management.MBeanServerFactory;
import javax.management.ObjectName;

/** Tells the agent of the counters that Flume's monitoring would show, as they change. */
final class Counters {
  private static final long EVERY_MS = 1000;

  private final Map<String, String> told = new HashMap<>();

  static void watch() {
    Thread thread = new Thread(new Counters()::run, "counters");
    thread.setDaemon(true);
    thread.start();
  }

  private void run() {
    while (true) {
      // There is no server until a plugin starts a counter, and making one would cost memory.
      for (MBeanServer server : MBeanServerFactory.findMBeanServer(null)) {
        for (ObjectName bean : server.queryNames(null, null)) {
          if (bean.getDomain().startsWith("org.apache.flume")) {
            tell(server, bean);
          }
        }
      }
      try {
        Thread.sleep(EVERY_MS);
      } catch (InterruptedException ignored) {
        // An early look does no harm.
      }
    }
  }

  private void tell(MBeanServer server, ObjectName bean) {
    String component = bean.toString().substring(bean.toString().indexOf('=') + 1);
    String kind = bean.getDomain().replaceFirst(".*\\.", "").toUpperCase(Locale.ROOT);
    try {
      for (MBeanAttributeInfo attribute : server.getMBeanInfo(bean).getAttributes()) {
        String name = kind + "." + component + "\t" + attribute.getName();
        String value = String.valueOf(server.getAttribute(bean, attribute.getName()));
        if (!value.equals(told.put(name, value))) {
          Log.write('c', name + "\t" + value);
        }
      }
    } catch (JMException | JMRuntimeException ignored) {
      // It is being replaced, or its getter throws. The last values stand.
    }
  }
}
