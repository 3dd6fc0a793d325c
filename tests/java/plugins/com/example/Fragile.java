package com.example;

import java.util.List;
import org.apache.flume.Event;

/** Changes nothing, but fails in the middle of a file when it is told to. */
public class Fragile extends Marker {
  private int calls;

  @Override
  public List<Event> intercept(List<Event> events) {
    if (++calls % 7 == 0) {
      Faults.strike();
    }
    return events;
  }
}
