package spoolway;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;

/** The socket to the agent, which is standard input. Without the agent the JVM ends. */
final class Link {
  private final DataInputStream in =
      new DataInputStream(new BufferedInputStream(new FileInputStream(FileDescriptor.in)));
  private final DataOutputStream out =
      new DataOutputStream(new BufferedOutputStream(new FileOutputStream(FileDescriptor.in)));

  /** Only one thread receives. */
  Message receive() {
    try {
      byte kind = in.readByte();
      byte[] bytes = new byte[in.readInt()];
      in.readFully(bytes);
      return new Message(kind, bytes);
    } catch (IOException gone) {
      throw halt();
    }
  }

  synchronized void send(Message message) {
    try {
      out.writeByte(message.kind);
      out.writeInt(message.at);
      out.write(message.bytes, 0, message.at);
      out.flush();
    } catch (IOException gone) {
      throw halt();
    }
  }

  /** Tells the agent why this JVM is of no more use, and ends it. */
  Error fail(Throwable cause) {
    send(new Message(Failure.isUnfit(cause) ? Message.UNFIT : Message.FAILED)
        .put(Failure.describe(cause)));
    return halt();
  }

  /** Runs work on a thread of its own. If it throws, the JVM fails. */
  Thread spawn(String name, Runnable work) {
    Thread thread = new Thread(work, name);
    thread.setUncaughtExceptionHandler((ended, cause) -> fail(cause));
    thread.start();
    return thread;
  }

  /** Never returns. It gives an error so that a caller can say that with {@code throw}. */
  static Error halt() {
    System.out.flush();
    Runtime.getRuntime().halt(0);
    return new AssertionError();
  }
}
