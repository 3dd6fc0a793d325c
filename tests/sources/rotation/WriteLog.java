import ch.qos.logback.classic.LoggerContext;
import java.util.Locale;
import java.util.function.Consumer;
import org.apache.logging.log4j.LogManager;
import org.slf4j.LoggerFactory;

/** Logs numbered lines over a few seconds. Usage: WriteLog logback|log4j2 LINES */
public final class WriteLog {
  private WriteLog() {}

  public static void main(String[] args) throws InterruptedException {
    long lines = Long.parseLong(args[1]);
    // Stopping either library waits until its last file is packed.
    if (args[0].equals("logback")) {
      write(lines, LoggerFactory.getLogger("app")::info);
      ((LoggerContext) LoggerFactory.getILoggerFactory()).stop();
    } else {
      write(lines, LogManager.getLogger("app")::info);
      LogManager.shutdown();
    }
  }

  private static void write(long lines, Consumer<String> log) throws InterruptedException {
    for (long number = 0; number < lines; number++) {
      log.accept(padded(number) + " " + padded(number * 7919).repeat(10));
      if (number % 500 == 0) {
        Thread.sleep(10);
      }
    }
  }

  private static String padded(long number) {
    return String.format(Locale.ROOT, "%09d", number);
  }
}
