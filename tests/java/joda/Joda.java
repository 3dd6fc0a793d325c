import java.util.Locale;
import java.util.Random;
import org.joda.time.DateTimeZone;
import org.joda.time.format.DateTimeFormat;
import org.joda.time.format.DateTimeFormatter;

/** Prints made-up patterns, each with texts and what Joda reads in them, or "bad". */
public final class Joda {
  private static final String[] FIELDS = {
    "y yy yyyy yyyy YYYY YY", "M MM MM MMM MMMM", "d dd dd D DDD", "E EEEE", "H HH HH h hh k K", "a",
    "m mm", "s ss", "S SS SSS SSSSSS", "Z ZZ ZZZ",
  };
  private static final String[] BETWEEN = {"", "", " ", " ", "-", "/", ":", ".", "'T'", "''", "年", "%"};
  /** Their rules have not changed since this Joda was released. */
  private static final String[] ZONES = {"UTC", "America/New_York", "Asia/Kolkata", "Europe/Berlin"};
  /** A moment before New York's clocks went forward, and one before they went back. */
  private static final long[] CHANGES = {1_457_850_000_000L, 1_478_408_000_000L};
  private static final Random RANDOM = new Random(1);

  private Joda() {}

  public static void main(String[] arguments) {
    Locale.setDefault(Locale.US);
    DateTimeZone.setDefault(DateTimeZone.forID("America/New_York"));
    for (int left = Integer.parseInt(arguments[0]); left > 0; left--) {
      String pattern = pattern();
      DateTimeFormatter format = DateTimeFormat.forPattern(pattern);
      for (int i = 0; i < 30; i++) {
        String text = spoil(print(format));
        System.out.println(pattern + "\t" + text + "\t" + read(format, text));
      }
    }
  }

  private static String pattern() {
    StringBuilder pattern = new StringBuilder();
    boolean isInOrder = RANDOM.nextBoolean();
    for (int i = 0; i < FIELDS.length; i++) {
      if (RANDOM.nextInt(3) > 0) {
        pattern.append(any(FIELDS[isInOrder ? i : RANDOM.nextInt(FIELDS.length)].split(" ")));
        pattern.append(any(BETWEEN));
      }
    }
    // Flume trims a value.
    return pattern.length() == 0 ? "yyyy" : pattern.toString().trim();
  }

  private static String print(DateTimeFormatter format) {
    long ms = RANDOM.nextInt(4) == 0
        ? CHANGES[RANDOM.nextInt(2)] + RANDOM.nextInt(20_000_000) - 18_000_000
        : RANDOM.nextInt(2_000_000_000) * 1000L + RANDOM.nextInt(1000);
    return format.withZone(DateTimeZone.forID(any(ZONES))).print(ms);
  }

  private static String spoil(String text) {
    int at = RANDOM.nextInt(text.length());
    String stray = any("0 1 2 6 9 + - : Z x".split(" "));
    switch (RANDOM.nextInt(10)) {
      case 0:
        return text.toLowerCase();
      case 1:
        return text.toUpperCase();
      case 2:
        return text.substring(0, at) + text.substring(at + 1);
      case 3:
        return text.substring(0, at) + stray + text.substring(at);
      case 4:
        return text.substring(0, at) + stray + text.substring(at + 1);
      default:
        return text;
    }
  }

  private static String read(DateTimeFormatter format, String text) {
    try {
      return Long.toString(format.parseMillis(text));
    } catch (RuntimeException refused) {
      return "bad";
    }
  }

  private static String any(String[] choices) {
    return choices[RANDOM.nextInt(choices.length)];
  }
}
