package com.example;

import java.util.Collections;
import java.util.List;
import javax.servlet.http.HttpServletRequest;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.event.EventBuilder;
import org.apache.flume.source.http.HTTPSourceHandler;

/** Makes an event of one parameter of a request. */
public class Query implements HTTPSourceHandler {
  private String name;

  @Override
  public void configure(Context context) {
    name = context.getString("name");
  }

  @Override
  public List<Event> getEvents(HttpServletRequest request) {
    return Collections.singletonList(EventBuilder.withBody(request.getParameter(name).getBytes()));
  }
}
