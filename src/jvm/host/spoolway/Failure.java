package spoolway;

import java.io.IOException;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;

/** What a plugin has thrown, in one line. */
final class Failure {
  /** Causes can form a circle. */
  private static final int CAUSES_MAX = 50;
  private static final int PARTS_MAX = 4;
  private static final int CHARS_MAX = 400;

  /** A mistake that the host has found itself, and put in a user's words. */
  static final class Mistake extends RuntimeException {
    private static final long serialVersionUID = 1;

    Mistake(String message) {
      super(message);
    }
  }

  private Failure() {}

  /** False if the trouble is with a file or a peer, and so may pass without a change of config. */
  static boolean isUnfit(Throwable thrown) {
    return causes(thrown).stream()
        .noneMatch(cause -> cause instanceof IOException || cause instanceof SQLException);
  }

  static String describe(Throwable thrown) {
    if (thrown instanceof Mistake) {
      return thrown.getMessage();
    }
    List<Throwable> causes = causes(thrown);
    List<String> parts = new ArrayList<>();
    for (Throwable cause : causes) {
      if (cause instanceof ClassNotFoundException) {
        return missing(cause.getMessage()).getMessage();
      }
      String text = cause.toString();
      text = text.length() > CHARS_MAX ? text.substring(0, CHARS_MAX) + "..." : text;
      if (parts.isEmpty() || !parts.get(parts.size() - 1).endsWith(text)) {
        parts.add(text);
      }
    }
    // The first says what has failed, and the last ones why.
    parts.subList(1, Math.max(1, parts.size() - PARTS_MAX + 1)).clear();
    return String.join("; caused by ", parts) + place(thrown);
  }

  static Mistake missing(String name) {
    return new Mistake("the class " + name + " is not on the class path, which is "
        + System.getProperty("spoolway.class.path"));
  }

  private static List<Throwable> causes(Throwable thrown) {
    List<Throwable> causes = new ArrayList<>();
    for (; thrown != null && causes.size() < CAUSES_MAX; thrown = thrown.getCause()) {
      causes.add(thrown);
    }
    return causes;
  }

  /** The innermost frame outside Java's own library. */
  private static String place(Throwable thrown) {
    for (StackTraceElement frame : thrown.getStackTrace()) {
      if (!frame.getClassName().matches("(java|javax|jdk|sun|spoolway)\\..*")) {
        return ", at " + frame;
      }
    }
    return "";
  }
}
