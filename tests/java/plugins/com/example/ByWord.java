package com.example;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import org.apache.flume.Channel;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.channel.AbstractChannelSelector;

/** Each word of the body but the last names a channel. */
public class ByWord extends AbstractChannelSelector {
  private String separator;

  @Override
  public void configure(Context context) {
    separator = context.getString("separator");
  }

  @Override
  public List<Channel> getRequiredChannels(Event event) {
    String[] words = new String(event.getBody()).split(separator);
    List<Channel> channels = new ArrayList<>();
    for (int i = 0; i < words.length - 1; i++) {
      channels.add(Objects.requireNonNull(getChannelNameMap().get(words[i]), "no such channel"));
    }
    return channels;
  }

  @Override
  public List<Channel> getOptionalChannels(Event event) {
    return Collections.emptyList();
  }
}
