package com.example;

import java.io.IOException;
import java.io.OutputStream;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.serialization.EventSerializer;

/** Writes two columns between a first and a last line, and throws on a line that has fewer. */
public class Csv implements EventSerializer {
  private final OutputStream out;
  private final Context context;
  private final StringBuilder unflushed = new StringBuilder();
  private int rows;

  Csv(Context context, OutputStream out) {
    this.out = out;
    this.context = context;
  }

  @Override
  public void afterCreate() {
    unflushed.append("# begun").append(context.getBoolean("clock", false) ? System.nanoTime() : "");
    unflushed.append('\n');
  }

  @Override
  public void write(Event event) {
    String[] columns = new String(event.getBody()).split(",", 2);
    unflushed.append(columns[0] + context.getString("separator") + columns[1] + "\n");
    rows++;
  }

  @Override
  public void flush() throws IOException {
    if (rows == 0) {
      throw new IllegalStateException("nothing has been written");
    } else if (context.getBoolean("fragile", false)) {
      Faults.strike();
    }
    out.write(unflushed.toString().getBytes());
    unflushed.setLength(0);
  }

  @Override
  public void beforeClose() throws IOException {
    Faults.strikeAt("close");
    out.write(("# " + rows + " rows\n").getBytes());
  }

  @Override
  public void afterReopen() {}

  @Override
  public boolean supportsReopen() {
    return false;
  }

  public static class Builder implements EventSerializer.Builder {
    @Override
    public EventSerializer build(Context context, OutputStream out) {
      if (context.getString("separator") == null) {
        throw new IllegalArgumentException("separator is needed");
      }
      return new Csv(context, out);
    }
  }
}
