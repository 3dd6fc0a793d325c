package spoolway;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.interceptor.Interceptor;

/** Passes events through an interceptor, on one thread. */
final class InterceptorHost {
  private static final int KEPT = 0;
  private static final int KEPT_FROM_UNKNOWN = 1;
  private static final int THROWN = 2;

  private final Link link;
  private final Interceptor interceptor;
  private final Message answer = new Message(Message.DONE);

  InterceptorHost(Link link, Object plugin, Map<String, String> properties) {
    this.link = link;
    Interceptor.Builder builder = (Interceptor.Builder) plugin;
    builder.configure(new Context(properties));
    interceptor = builder.build();
    interceptor.initialize();
  }

  void run() {
    link.send(answer);
    for (Message request; (request = link.receive()).kind == Message.EVENTS; ) {
      answer.at = 0;
      boolean isOneByOne = request.takeNumber() == 1;
      int start = request.at;
      if (isOneByOne || attempt(Events.take(request), 0, false) != null) {
        // The plugin may have changed the events before it threw, so these are fresh copies.
        request.at = start;
        List<Event> events = Events.take(request);
        for (int index = 0; index < events.size(); index++) {
          Throwable thrown = attempt(events.subList(index, index + 1), index, isOneByOne);
          if (thrown != null) {
            answer.put(THROWN).put(index).put(Failure.describe(thrown));
          }
        }
      }
      link.send(answer);
    }
    interceptor.close();
  }

  /** Adds what comes out to the answer, or else gives what the plugin has thrown. */
  private Throwable attempt(List<Event> events, int firstIndex, boolean isOneByOne) {
    int start = answer.at;
    try {
      List<Event> out = isOneByOne
          ? Collections.singletonList(interceptor.intercept(events.get(0)))
          : interceptor.intercept(new ArrayList<>(events));
      if (out == null) {
        throw new Failure.Mistake("intercept(List) returned null; if the plugin has only "
            + "intercept(Event), set one_by_one = true");
      }
      int place = 0;
      for (Event event : out) {
        if (event instanceof Events.Numbered) {
          Events.put(answer.put(KEPT).put(((Events.Numbered) event).index), event);
        } else if (event != null && out.size() == events.size()) {
          Events.put(answer.put(KEPT).put(firstIndex + place), event);
        } else if (event != null) {
          Events.put(answer.put(KEPT_FROM_UNKNOWN), event);
        }
        place++;
      }
      return null;
    } catch (LinkageError | OutOfMemoryError | InternalError notTheEvents) {
      throw notTheEvents;
    } catch (Throwable thrown) {
      answer.at = start;
      return thrown;
    }
  }
}
