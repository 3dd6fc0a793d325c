package spoolway;

import java.io.ByteArrayInputStream;
import java.io.File;
import java.net.MalformedURLException;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.HashMap;
import java.util.Map;

/** Runs one Flume plugin for the agent. It uses no class of Flume until it has found them. */
public final class Host {
  private Host() {}

  public static void main(String[] arguments) {
    Link link = new Link();
    System.setIn(new ByteArrayInputStream(new byte[0]));
    Message open = link.receive();
    try {
      Thread.currentThread().setContextClassLoader(listingLoader());
      String role = open.takeText();
      String className = open.takeText();
      Class<?> plugin = Classes.find(className, role);
      if (!open.hasMore()) {
        link.send(new Message(Message.DONE));
        throw Link.halt();
      }
      String name = open.takeText();
      Map<String, String> properties = new HashMap<>();
      while (open.hasMore()) {
        properties.put(open.takeText(), open.takeText());
      }
      Object instance = Classes.instantiate(plugin);
      switch (role) {
        case "interceptor":
          new InterceptorHost(link, instance, properties).run();
          break;
        case "serializer":
          new SerializerHost(link, instance, properties).run();
          break;
        case "selector":
          new InterceptorHost(link, new Selecting(link, instance, name), properties).run();
          break;
        case "source":
          new SourceHost(link, instance, name, properties).run();
          break;
        default:
          new SinkHost(link, instance, name, properties).run();
      }
    } catch (Throwable cause) {
      throw link.fail(cause);
    }
    throw Link.halt();
  }

  /** Morphline finds its commands by asking for the class path as Java 8 gave it. */
  private static ClassLoader listingLoader() throws MalformedURLException {
    ClassLoader system = ClassLoader.getSystemClassLoader();
    if (system instanceof URLClassLoader) {
      return system;
    }
    String[] entries = System.getProperty("java.class.path").split(File.pathSeparator);
    URL[] urls = new URL[entries.length];
    for (int i = 0; i < entries.length; i++) {
      urls[i] = new File(entries[i]).toURI().toURL();
    }
    return new URLClassLoader(new URL[0], system) {
      @Override
      public URL[] getURLs() {
        return urls.clone();
      }
    };
  }
}
