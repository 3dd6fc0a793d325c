package spoolway;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.serialization.EventSerializer;

/** Encodes objects, each with a serializer of its own, and tries events out beforehand. */
final class SerializerHost {
  private static final int SCREEN = 0;
  private static final int BEGIN = 1;
  private static final int FINISH = 3;
  private static final int DISCARD = 4;

  /** A serializer, and what it has written since it was last asked. */
  private final class Open {
    final ByteArrayOutputStream out = new ByteArrayOutputStream();
    final EventSerializer serializer = builder.build(new Context(properties), out);
    private boolean hasEvents;

    Open() throws IOException {
      serializer.afterCreate();
    }

    void write(Event event) throws IOException {
      serializer.write(event);
      hasEvents = true;
    }

    /** Some set themselves up at their first event, and cannot flush before it. */
    void flush() throws IOException {
      if (hasEvents) {
        serializer.flush();
      }
    }
  }

  private final Link link;
  private final EventSerializer.Builder builder;
  private final Map<String, String> properties;
  private final Map<Integer, Open> objects = new HashMap<>();

  SerializerHost(Link link, Object plugin, Map<String, String> properties) throws IOException {
    this.link = link;
    this.properties = properties;
    builder = (EventSerializer.Builder) plugin;
    // It may refuse its properties.
    new Open();
  }

  void run() throws IOException {
    link.send(new Message(Message.DONE));
    for (Message request; (request = link.receive()).kind == Message.EVENTS; ) {
      int step = request.takeNumber();
      int object = request.takeNumber();
      List<Event> events = Events.take(request);
      link.send(step == SCREEN ? screen(events) : encode(step, object, events));
    }
  }

  /** Answers with the index and the exception of each event on which the serializer throws. */
  private Message screen(List<Event> events) throws IOException {
    Message answer = new Message(Message.DONE);
    Open trial = new Open();
    for (int index = 0; index < events.size(); index++) {
      try {
        trial.write(events.get(index));
      } catch (Exception | StackOverflowError | AssertionError thrown) {
        answer.put(index).put(Failure.describe(thrown));
        trial = new Open();
      }
    }
    trial.flush();
    return answer;
  }

  /** Answers with the object's next bytes, or with nothing if an earlier JVM has begun it. */
  private Message encode(int step, int object, List<Event> events) throws IOException {
    if (step == BEGIN) {
      objects.put(object, new Open());
    }
    Open open = step >= FINISH ? objects.remove(object) : objects.get(object);
    Message answer = new Message(Message.DONE);
    if (open == null || step == DISCARD) {
      return answer;
    }
    for (Event event : events) {
      open.write(event);
    }
    open.flush();
    if (step == FINISH) {
      open.serializer.beforeClose();
    }
    answer.put(open.out.toByteArray(), open.out.size());
    open.out.reset();
    return answer;
  }
}
