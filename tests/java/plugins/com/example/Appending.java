package com.example;

import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.EventDeliveryException;
import org.apache.flume.Transaction;
import org.apache.flume.conf.Configurable;
import org.apache.flume.instrumentation.SinkCounter;
import org.apache.flume.sink.AbstractSink;

/** Takes one event in each transaction. It spins for it, or says READY without one. It buries its errors. */
public class Appending extends AbstractSink implements Configurable {
  private String file;
  private boolean spins;
  private int taken;
  private SinkCounter counter;

  @Override
  public void configure(Context context) {
    file = context.getString("file");
    spins = context.getBoolean("spins", false);
    counter = new SinkCounter(getName());
  }

  @Override
  public synchronized void start() {
    counter.start();
    System.out.print("a line without an end");
    System.out.flush();
    super.start();
  }

  @Override
  public Status process() throws EventDeliveryException {
    Transaction transaction = getChannel().getTransaction();
    transaction.begin();
    try (OutputStream out = new FileOutputStream(file, true)) {
      Event event;
      do {
        event = getChannel().take();
      } while (event == null && spins);
      if (event != null) {
        if (++taken % 50 == 0) {
          Faults.strike();
        }
        out.write((new String(event.getBody()) + "\n").getBytes());
        counter.incrementBatchCompleteCount();
      }
      transaction.commit();
      return Status.READY;
    } catch (IOException | IllegalStateException cause) {
      transaction.rollback();
      Exception wrapped = cause;
      for (int layer = 0; layer < 6; layer++) {
        wrapped = new Exception("layer " + layer, wrapped);
      }
      throw new EventDeliveryException(wrapped);
    } finally {
      transaction.close();
    }
  }

  @Override
  public synchronized void stop() {
    System.out.println("closed by the plugin");
    super.stop();
  }
}
