package com.example;

import java.util.ArrayList;
import java.util.List;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.event.EventBuilder;
import org.apache.flume.interceptor.Interceptor;

/** Its two forms differ. It makes new events, and returns one list again and again. */
public class Marker implements Interceptor, Interceptor.Builder {
  private final List<Event> out = new ArrayList<>();

  private static Event mark(Event event, String form) {
    String mark = System.getProperty("mark", "") + form;
    return EventBuilder.withBody((mark + new String(event.getBody())).getBytes(), event.getHeaders());
  }

  @Override
  public Event intercept(Event event) {
    return mark(event, "alone:");
  }

  @Override
  public List<Event> intercept(List<Event> events) {
    out.clear();
    events.forEach(event -> out.add(mark(event, "list:")));
    return out;
  }

  @Override
  public void initialize() {}

  @Override
  public void close() {}

  @Override
  public void configure(Context context) {}

  @Override
  public Interceptor build() {
    return this;
  }
}
