package spoolway;

import java.util.Collections;
import java.util.Map;
import org.apache.flume.ChannelSelector;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.PollableSource;
import org.apache.flume.Source;
import org.apache.flume.channel.ChannelProcessor;
import org.apache.flume.channel.ReplicatingChannelSelector;
import org.apache.flume.conf.Configurables;
import org.apache.flume.lifecycle.LifecycleState;

/** Runs a source as Flume's runners do. The agent has the interceptors and the selector. */
final class SourceHost {
  private static final long STATUS_EVERY_MS = 250;
  /** How long a source that ignores the interrupt has to end its turn, before it is stopped. */
  private static final long LAST_TURN_MS = 3000;

  private final Link link;
  private final Source source;
  private final SourceChannel channel;
  private volatile boolean isStopping;
  /** What the last turn of a pollable source has thrown. */
  private volatile String trouble = "";
  private volatile boolean hasStarted;

  SourceHost(Link link, Object plugin, String name, Map<String, String> properties) {
    this.link = link;
    source = (Source) plugin;
    source.setName(name);
    Configurables.configure(source, new Context(properties));
    channel = new SourceChannel(link);
    channel.setName("channel");
    channel.start();
    ChannelSelector selector = new ReplicatingChannelSelector();
    selector.setChannels(Collections.singletonList(channel));
    selector.configure(new Context());
    source.setChannelProcessor(new ChannelProcessor(selector) {
      @Override
      public void processEvent(Event event) {
        channel.isOneByOne.set(true);
        try {
          super.processEvent(event);
        } finally {
          channel.isOneByOne.set(false);
        }
      }
    });
  }

  void run() {
    link.send(new Message(Message.DONE));
    Message start = link.receive();
    if (start.kind != Message.START) {
      return;
    }
    boolean isOnce = start.takeNumber() == 1;
    if (isOnce && !(source instanceof PollableSource)) {
      end();
    }
    Counters.watch();
    // Some sources never return from start().
    Thread worker = link.spawn("source", () -> work(isOnce));
    link.spawn("status", this::sendStatus);
    while (true) {
      Message message = link.receive();
      if (message.kind == Message.STOP) {
        link.spawn("stop", () -> stop(worker));
      } else {
        channel.answer(message);
      }
    }
  }

  private void work(boolean isOnce) {
    source.start();
    if (source.getLifecycleState() == LifecycleState.ERROR) {
      throw new Failure.Mistake("it cannot start; its log says why");
    }
    hasStarted = true;
    if (!(source instanceof PollableSource)) {
      return;
    }
    PollableSource pollable = (PollableSource) source;
    for (long backoffs = 0; !isStopping; ) {
      backoffs = poll(pollable) ? 0 : backoffs + 1;
      if (backoffs > 0 && isOnce) {
        source.stop();
        end();
      } else if (backoffs > 0 && !isStopping) {
        sleep(backoffMs(pollable, backoffs));
      }
    }
  }

  /** True if the source has more at once. */
  private boolean poll(PollableSource pollable) {
    try {
      boolean isReady = pollable.process() != PollableSource.Status.BACKOFF;
      trouble = "";
      return isReady;
    } catch (Exception thrown) {
      trouble = isStopping ? "" : Failure.describe(thrown);
      return false;
    }
  }

  private static long backoffMs(PollableSource source, long backoffs) {
    try {
      return Math.min(
          backoffs * source.getBackOffSleepIncrement(), source.getMaxBackOffSleepInterval());
    } catch (AbstractMethodError | NoSuchMethodError olderThanFlume17) {
      return Math.min(backoffs * 1000, 5000);
    }
  }

  private void sendStatus() {
    while (true) {
      // A start that is under way may yet fail, so it must not look like a recovery.
      Message status = new Message(Message.STATUS);
      link.send(hasStarted ? status.put(trouble) : status);
      sleep(STATUS_EVERY_MS);
    }
  }

  private void stop(Thread worker) {
    isStopping = true;
    worker.interrupt();
    try {
      worker.join(LAST_TURN_MS);
    } catch (InterruptedException ignored) {
      // The stop goes on.
    }
    source.stop();
    end();
  }

  private void end() {
    link.send(new Message(Message.STATUS).put(trouble));
    link.send(new Message(Message.STOP));
    throw Link.halt();
  }

  private static void sleep(long ms) {
    try {
      Thread.sleep(Math.max(0, ms));
    } catch (InterruptedException ignored) {
      // The caller looks whether it is stopping.
    }
  }
}
