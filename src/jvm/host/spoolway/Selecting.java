package spoolway;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import org.apache.flume.Channel;
import org.apache.flume.ChannelSelector;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.interceptor.Interceptor;

/** A selector as an interceptor, which writes the channels that it chooses into a header. */
final class Selecting implements Interceptor, Interceptor.Builder {
  private final ChannelSelector selector;

  /** Names are joined with slashes, here and in the header. */
  Selecting(Link link, Object plugin, String names) {
    selector = (ChannelSelector) plugin;
    List<Channel> channels = new ArrayList<>();
    for (String name : names.split("/")) {
      Channel channel = new SourceChannel(link);
      channel.setName(name);
      channels.add(channel);
    }
    selector.setChannels(channels);
  }

  @Override
  public void configure(Context context) {
    selector.configure(context);
  }

  @Override
  public Interceptor build() {
    return this;
  }

  @Override
  public Event intercept(Event event) {
    StringJoiner names = new StringJoiner("/");
    selector.getRequiredChannels(event).forEach(channel -> names.add(channel.getName()));
    selector.getOptionalChannels(event).forEach(channel -> names.add(channel.getName()));
    Map<String, String> headers = new HashMap<>(event.getHeaders());
    headers.put("spoolway.channels", names.toString());
    event.setHeaders(headers);
    return event;
  }

  @Override
  public List<Event> intercept(List<Event> events) {
    events.forEach(this::intercept);
    return events;
  }

  @Override
  public void initialize() {}

  @Override
  public void close() {}
}
