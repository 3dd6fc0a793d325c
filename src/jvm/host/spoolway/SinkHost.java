package spoolway;

import java.util.Map;
import org.apache.flume.Context;
import org.apache.flume.Sink;
import org.apache.flume.conf.Configurables;
import org.apache.flume.lifecycle.LifecycleState;

/** Runs a sink as Flume's runner does, but wakes it as soon as there are events. */
final class SinkHost {
  /** An idle sink still gets turns, in which it may flush or close something. */
  private static final long IDLE_TURN_MS = 1000;
  /** For a sink that backs off although there are events. */
  private static final long BACKOFF_MS = 100;
  private static final long LAST_TURN_MS = 3000;

  private final Link link;
  private final Sink sink;
  private final SinkChannel channel;
  private volatile boolean isStopping;

  SinkHost(Link link, Object plugin, String name, Map<String, String> properties) {
    this.link = link;
    sink = (Sink) plugin;
    sink.setName(name);
    Configurables.configure(sink, new Context(properties));
    channel = new SinkChannel(link);
    channel.setName("channel");
    channel.start();
    sink.setChannel(channel);
  }

  void run() throws InterruptedException {
    link.send(new Message(Message.DONE));
    if (link.receive().kind != Message.START) {
      return;
    }
    sink.start();
    if (sink.getLifecycleState() == LifecycleState.ERROR) {
      throw new Failure.Mistake("it cannot start; its log says why");
    }
    link.send(new Message(Message.DONE));
    Counters.watch();
    Thread worker = link.spawn("sink", this::work);
    for (Message offer; (offer = link.receive()).kind == Message.EVENTS; ) {
      channel.offer(Events.take(offer));
    }
    isStopping = true;
    worker.interrupt();
    worker.join(LAST_TURN_MS);
    sink.stop();
  }

  private void work() {
    while (!isStopping) {
      try {
        turn();
      } catch (InterruptedException ignored) {
        // Perhaps the stop, or the sink's own doing.
      }
    }
  }

  private void turn() throws InterruptedException {
    boolean hadEvents = channel.awaitEvents(0);
    boolean isReady = false;
    String trouble = null;
    try {
      isReady = sink.process() != Sink.Status.BACKOFF;
    } catch (Exception thrown) {
      trouble = Failure.describe(thrown);
    }
    boolean hasFailed = channel.hasOnlyRolledBack();
    if (trouble != null || hasFailed) {
      channel.fail(trouble == null ? "it has rolled its transaction back" : trouble);
    }
    if (isStopping || isReady && hadEvents) {
      return;
    } else if (hadEvents && channel.isUntouched()) {
      Thread.sleep(BACKOFF_MS);
    } else {
      channel.awaitEvents(IDLE_TURN_MS);
    }
  }
}
