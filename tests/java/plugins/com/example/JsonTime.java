package com.example;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.util.List;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.interceptor.Interceptor;
import org.slf4j.LoggerFactory;

/** The commonest plugin. It edits the list that it is given, and uses the default charset. */
public class JsonTime implements Interceptor {
  private final String field;

  JsonTime(String field) {
    this.field = field;
  }

  @Override
  public void initialize() {
    LoggerFactory.getLogger(JsonTime.class).warn("reading the field {}", field);
    LoggerFactory.getLogger(JsonTime.class).debug("only for the curious");
    System.out.println("printed by the plugin");
  }

  @Override
  public Event intercept(Event event) {
    String text = new String(event.getBody());
    if (text.startsWith("#")) {
      return null;
    }
    JsonObject json = new JsonParser().parse(text).getAsJsonObject();
    event.getHeaders().put("timestamp", json.get(field).getAsString());
    event.getHeaders().put("from", event.getHeaders().remove("basename"));
    event.setBody(json.get("text").getAsString().getBytes());
    return event;
  }

  @Override
  public List<Event> intercept(List<Event> events) {
    events.removeIf(event -> intercept(event) == null);
    return events;
  }

  @Override
  public void close() {
    System.out.println("closed by the plugin");
  }

  public static class Builder implements Interceptor.Builder {
    private String field;

    @Override
    public void configure(Context context) {
      field = context.getString("time.field");
      if (field == null) {
        throw new IllegalArgumentException("time.field is needed");
      }
    }

    @Override
    public Interceptor build() {
      return new JsonTime(field);
    }
  }
}
