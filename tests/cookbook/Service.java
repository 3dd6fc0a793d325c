import java.io.IOException;
import java.util.function.BiConsumer;
import org.apache.logging.log4j.LogManager;
import org.apache.logging.log4j.ThreadContext;
import org.slf4j.LoggerFactory;
import org.slf4j.MDC;

/** Logs a plain line, and a failure with its cause. Usage: Service logback|log4j */
public final class Service {
  private Service() {}

  public static void main(String[] args) {
    Thread.currentThread().setName("pool [1]");
    if (args[0].equals("logback")) {
      LoggerFactory.getLogger("shop.Till").info("open - at last");
      MDC.put("order", "A-7");
      fail(LoggerFactory.getLogger("shop.Till")::error);
    } else {
      LogManager.getLogger("shop.Till").info("open - at last");
      ThreadContext.put("order", "A-7");
      fail(LogManager.getLogger("shop.Till")::error);
    }
  }

  private static void fail(BiConsumer<String, Throwable> log) {
    Throwable cause = new IOException("disk full");
    log.accept("cannot \"pay\"\nsecond line", new IllegalStateException("no\nreceipt", cause));
  }
}
