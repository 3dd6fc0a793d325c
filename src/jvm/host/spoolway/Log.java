package spoolway;

import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import org.slf4j.Logger;
import org.slf4j.helpers.FormattingTuple;
import org.slf4j.helpers.MessageFormatter;

/** An slf4j logger. It writes a line to standard error: byte 1, the level's initial, the text. */
public final class Log implements InvocationHandler {
  private static final List<String> LEVELS =
      Arrays.asList("trace", "debug", "info", "warn", "error");
  private static final List<String> QUESTIONS = Arrays.asList(
      "isTraceEnabled", "isDebugEnabled", "isInfoEnabled", "isWarnEnabled", "isErrorEnabled");
  private static final int LOWEST = LEVELS.indexOf(System.getProperty("spoolway.log", "info"));
  /** Not System.err, which a plugin may have sent to this very log. */
  private static final PrintStream OUT = new PrintStream(new FileOutputStream(FileDescriptor.err));

  private final String name;

  private Log(String name) {
    this.name = name;
  }

  public static Logger named(String name) {
    Class<?>[] interfaces = {Logger.class};
    return (Logger) Proxy.newProxyInstance(Log.class.getClassLoader(), interfaces, new Log(name));
  }

  /** It first ends any line that the plugin has begun to print. */
  static void write(char kind, String text) {
    byte[] line = ("\n\1" + kind + text.replace("\n", "\\n") + "\n").getBytes(StandardCharsets.UTF_8);
    OUT.write(line, 0, line.length);
  }

  @Override
  public Object invoke(Object proxy, Method method, Object[] arguments) throws Exception {
    String called = method.getName();
    int level = LEVELS.indexOf(called);
    if (level >= LOWEST) {
      write(called.charAt(0), name + ": " + format(method, arguments));
    } else if (QUESTIONS.contains(called)) {
      return QUESTIONS.indexOf(called) >= LOWEST;
    } else if (level < 0) {
      return called.equals("getName") ? name : method.invoke(this, arguments);
    }
    return null;
  }

  /** Each level has methods with and without a marker, and with values one by one or in an array. */
  private static String format(Method method, Object[] arguments) {
    int at = method.getParameterTypes()[0] == String.class ? 0 : 1;
    Object[] values = method.isVarArgs()
        ? (Object[]) arguments[at + 1]
        : Arrays.copyOfRange(arguments, at + 1, arguments.length);
    FormattingTuple formatted = MessageFormatter.arrayFormat((String) arguments[at], values);
    Throwable thrown = formatted.getThrowable();
    return formatted.getMessage() + (thrown == null ? "" : ": " + Failure.describe(thrown));
  }
}
