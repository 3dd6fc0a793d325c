package com.example;

import org.apache.flume.Channel;
import org.apache.flume.EventDrivenSource;
import org.apache.flume.Transaction;
import org.apache.flume.event.EventBuilder;
import org.apache.flume.source.AbstractSource;

/** Opens transactions of its own, on four threads, and puts a last event as it stops. */
public class Pushing extends AbstractSource implements EventDrivenSource {
  @Override
  public synchronized void start() {
    for (int thread = 0; thread < 4; thread++) {
      int first = thread * 25;
      new Thread(() -> {
        for (int number = first; number < first + 25; number++) {
          put("never", false);
          put("" + number, true);
        }
      }).start();
    }
    super.start();
  }

  @Override
  public synchronized void stop() {
    put("last", true);
    super.stop();
  }

  private void put(String body, boolean commits) {
    Channel channel = getChannelProcessor().getSelector().getAllChannels().get(0);
    Transaction transaction = channel.getTransaction();
    transaction.begin();
    channel.put(EventBuilder.withBody(body.getBytes()));
    if (commits) {
      transaction.commit();
    } else {
      transaction.rollback();
    }
    transaction.close();
  }
}
