package com.example;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.StandardCopyOption;
import java.util.Collections;
import org.apache.flume.Context;
import org.apache.flume.EventDeliveryException;
import org.apache.flume.PollableSource;
import org.apache.flume.conf.Configurable;
import org.apache.flume.event.EventBuilder;
import org.apache.flume.instrumentation.SourceCounter;
import org.apache.flume.source.AbstractSource;

/** Puts one number at a time, and then saves its place. It lacks Flume 1.7's back-off methods. */
public class Counting extends AbstractSource implements PollableSource, Configurable {
  private final Path place = Paths.get("place");
  private SourceCounter counter;
  private int count;

  @Override
  public void configure(Context context) {
    count = context.getInteger("count");
    counter = new SourceCounter(getName());
  }

  @Override
  public synchronized void start() {
    counter.start();
    super.start();
  }

  @Override
  public Status process() throws EventDeliveryException {
    try {
      int next = Files.exists(place) ? Integer.parseInt(new String(Files.readAllBytes(place))) : 0;
      if (next >= count) {
        return Status.BACKOFF;
      } else if (next % 50 == 49) {
        Faults.strike();
      }
      getChannelProcessor().processEvent(
          EventBuilder.withBody(("" + next).getBytes(), Collections.singletonMap("by", getName())));
      counter.incrementEventAcceptedCount();
      Path draft = Files.write(Paths.get("place.new"), ("" + (next + 1)).getBytes());
      Files.move(draft, place, StandardCopyOption.ATOMIC_MOVE);
      return Status.READY;
    } catch (IOException cause) {
      throw new EventDeliveryException(cause);
    }
  }
}
