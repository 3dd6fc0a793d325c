package spoolway;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flume.Event;
import org.apache.flume.event.SimpleEvent;

/** Events in a message. */
final class Events {
  /** An event that knows its place in the message, however a plugin changes it. */
  static final class Numbered extends SimpleEvent {
    final transient int index;

    Numbered(int index) {
      this.index = index;
    }
  }

  private Events() {}

  static List<Event> take(Message message) {
    List<Event> events = new ArrayList<>();
    while (message.hasMore()) {
      Event event = new Numbered(events.size());
      Map<String, String> headers = new HashMap<>();
      for (int left = message.takeNumber(); left > 0; left--) {
        headers.put(message.takeText(), message.takeText());
      }
      event.setHeaders(headers);
      event.setBody(message.takeBytes());
      events.add(event);
    }
    return events;
  }

  static void put(Message message, Event event) {
    // A plugin with a raw map can have put in anything.
    Map<?, ?> headers = event.getHeaders();
    message.put(headers == null ? 0 : headers.size());
    if (headers != null) {
      headers.forEach((name, value) -> message.put(name).put(value));
    }
    byte[] body = event.getBody();
    body = body == null ? new byte[0] : body;
    message.put(body, body.length);
  }
}
