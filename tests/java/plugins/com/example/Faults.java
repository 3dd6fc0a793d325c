package com.example;

import java.io.File;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;

/** A test makes a plugin fail once by putting a file in the folder that it runs in. */
final class Faults {
  private Faults() {}

  static void strikeAt(String step) {
    if (new File(step).delete()) {
      System.exit(8);
    }
  }

  static void strike() {
    if (new File("exit").delete()) {
      System.exit(7);
    }
    if (new File("throw").delete()) {
      throw new IllegalStateException("the peer is down");
    }
    for (boolean hangs = new File("hang").delete(); hangs; ) {
      System.out.println("hanging");
      LockSupport.park();
    }
    if (new File("memory").delete()) {
      try {
        for (List<byte[]> hoard = new ArrayList<>(); ; ) {
          hoard.add(new byte[16 << 20]);
        }
      } catch (Throwable swallowed) {
        throw new IllegalStateException("blame the event");
      }
    }
  }
}
