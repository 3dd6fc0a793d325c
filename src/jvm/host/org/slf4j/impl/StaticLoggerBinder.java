package org.slf4j.impl;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.slf4j.ILoggerFactory;
import org.slf4j.Logger;
import spoolway.Log;

/** slf4j takes the first class of this name on the class path, so plugins log through the agent. */
public final class StaticLoggerBinder {
  private static final StaticLoggerBinder SINGLETON = new StaticLoggerBinder();

  private final Map<String, Logger> loggers = new ConcurrentHashMap<>();

  private StaticLoggerBinder() {}

  public static StaticLoggerBinder getSingleton() {
    return SINGLETON;
  }

  public ILoggerFactory getLoggerFactory() {
    return name -> loggers.computeIfAbsent(name, Log::named);
  }

  public String getLoggerFactoryClassStr() {
    return Log.class.getName();
  }
}
