package spoolway;

import java.util.BitSet;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.flume.ChannelException;
import org.apache.flume.Event;
import org.apache.flume.channel.BasicChannelSemantics;
import org.apache.flume.channel.BasicTransactionSemantics;

/**
 * What a sink reads. It holds one offer of the agent, and answers it with how many events from
 * the start are committed. It answers only while no transaction holds an event, and then forgets
 * the rest, which the agent may give to another sink.
 */
final class SinkChannel extends BasicChannelSemantics {
  /** So that the agent sees the progress of a slow sink, and a crash repeats little. */
  private static final long ANSWER_AFTER_NS = TimeUnit.MILLISECONDS.toNanos(250);
  /** For a sink that spins on take(). */
  private static final long EMPTY_TAKE_MS = 100;

  private final Link link;
  private final Object lock = new Object();
  private List<Event> offered = Collections.emptyList();
  private long offeredAtNs;
  private final BitSet taken = new BitSet();
  private final BitSet committed = new BitSet();
  private boolean hasCommitted;
  private boolean hasRolledBack;
  /** What went wrong with this offer. */
  private String trouble;

  SinkChannel(Link link) {
    this.link = link;
  }

  void offer(List<Event> events) {
    synchronized (lock) {
      offered = events;
      offeredAtNs = System.nanoTime();
      lock.notifyAll();
    }
  }

  /** Waits so long for an offer, and says whether there are events to take. */
  boolean awaitEvents(long ms) throws InterruptedException {
    synchronized (lock) {
      if (!hasEvents() && ms > 0) {
        lock.wait(ms);
      }
      return hasEvents();
    }
  }

  /** True if the sink has given events back, and committed none, since the last call. */
  boolean hasOnlyRolledBack() {
    synchronized (lock) {
      boolean outcome = hasRolledBack && !hasCommitted;
      hasRolledBack = hasCommitted = false;
      return outcome;
    }
  }

  /** Whether there is an offer of which the sink has taken nothing. */
  boolean isUntouched() {
    synchronized (lock) {
      return !offered.isEmpty() && taken.isEmpty();
    }
  }

  /** Ends the offer, if there is one, as soon as no transaction holds an event. */
  void fail(String cause) {
    synchronized (lock) {
      if (!offered.isEmpty()) {
        trouble = cause;
        answerIfDue();
      }
    }
  }

  private boolean hasEvents() {
    return trouble == null && taken.nextClearBit(0) < offered.size();
  }

  private void answerIfDue() {
    int settled = committed.nextClearBit(0);
    boolean isLate = settled > 0 && System.nanoTime() - offeredAtNs > ANSWER_AFTER_NS;
    if ((settled == offered.size() || isLate || trouble != null) && taken.equals(committed)) {
      link.send(new Message(Message.DONE).put(settled).put(trouble));
      offered = Collections.emptyList();
      taken.clear();
      committed.clear();
      trouble = null;
    }
  }

  @Override
  protected BasicTransactionSemantics createTransaction() {
    return new BasicTransactionSemantics() {
      private final BitSet own = new BitSet();
      private boolean hasFoundNone;

      @Override
      protected void doPut(Event event) {
        throw new ChannelException("a sink cannot put events");
      }

      @Override
      protected Event doTake() throws InterruptedException {
        synchronized (lock) {
          // No more comes until what it holds is committed, so its first empty take does not wait.
          if (!awaitEvents(own.isEmpty() || hasFoundNone ? EMPTY_TAKE_MS : 0)) {
            hasFoundNone = true;
            return null;
          }
          int index = taken.nextClearBit(0);
          taken.set(index);
          own.set(index);
          return offered.get(index);
        }
      }

      @Override
      protected void doCommit() {
        synchronized (lock) {
          if (!own.isEmpty()) {
            committed.or(own);
            hasCommitted = true;
            answerIfDue();
          }
        }
      }

      @Override
      protected void doRollback() {
        synchronized (lock) {
          taken.andNot(own);
          hasRolledBack |= !own.isEmpty();
          if (trouble != null) {
            answerIfDue();
          }
        }
      }
    };
  }
}
