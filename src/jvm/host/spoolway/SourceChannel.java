package spoolway;

import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.flume.ChannelException;
import org.apache.flume.Event;
import org.apache.flume.channel.BasicChannelSemantics;
import org.apache.flume.channel.BasicTransactionSemantics;

/** What a source writes to. A commit returns once the agent has the events. */
final class SourceChannel extends BasicChannelSemantics {
  /** Whether this thread is in {@code processEvent}, which calls interceptors in another way. */
  final ThreadLocal<Boolean> isOneByOne = ThreadLocal.withInitial(() -> false);

  private final Link link;
  /** The agent answers commits in the order that they were sent. */
  private final Queue<CompletableFuture<Message>> unanswered = new ConcurrentLinkedQueue<>();

  SourceChannel(Link link) {
    this.link = link;
  }

  void answer(Message answer) {
    unanswered.remove().complete(answer);
  }

  @Override
  protected BasicTransactionSemantics createTransaction() {
    return new BasicTransactionSemantics() {
      private Message events;

      @Override
      protected void doPut(Event event) {
        if (events == null) {
          events = new Message(Message.EVENTS).put(isOneByOne.get() ? 1 : 0);
        }
        Events.put(events, event);
        if (events.at > Message.BYTES_MAX) {
          throw new ChannelException("a transaction is over 256 MiB; put fewer events at once");
        }
      }

      @Override
      protected Event doTake() {
        throw new ChannelException("a source cannot take events");
      }

      @Override
      protected void doCommit() {
        if (events == null) {
          return;
        }
        CompletableFuture<Message> pending = new CompletableFuture<>();
        synchronized (unanswered) {
          unanswered.add(pending);
          link.send(events);
        }
        // Not interruptible: a source that is being stopped would put these events again.
        Message answer = pending.join();
        if (answer.kind != Message.DONE) {
          throw new ChannelException(answer.takeText());
        }
      }

      @Override
      protected void doRollback() {}
    };
  }
}
