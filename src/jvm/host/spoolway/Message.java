package spoolway;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/** A message being written or read. {@code wire.rs} describes the kinds and their fields. */
final class Message {
  static final byte OPEN = 'o';
  static final byte START = 's';
  static final byte EVENTS = 'e';
  static final byte DONE = 'd';
  static final byte FAILED = 'f';
  static final byte UNFIT = 'u';
  static final byte STATUS = 'h';
  static final byte STOP = 'x';

  static final int BYTES_MAX = 256 << 20;

  final byte kind;
  byte[] bytes;
  /** Where the next field is read or written. */
  int at;

  Message(byte kind) {
    this(kind, new byte[256]);
  }

  Message(byte kind, byte[] bytes) {
    this.kind = kind;
    this.bytes = bytes;
  }

  Message put(long number) {
    makeRoom(10);
    for (; number >= 0x80; number >>>= 7) {
      bytes[at++] = (byte) (number | 0x80);
    }
    bytes[at++] = (byte) number;
    return this;
  }

  Message put(byte[] field, int length) {
    put(length);
    makeRoom(length);
    System.arraycopy(field, 0, bytes, at, length);
    at += length;
    return this;
  }

  /** Null is written as empty text, which is how Flume's file channel reads it back. */
  Message put(Object text) {
    byte[] encoded = (text == null ? "" : text.toString()).getBytes(StandardCharsets.UTF_8);
    return put(encoded, encoded.length);
  }

  boolean hasMore() {
    return at < bytes.length;
  }

  int takeNumber() {
    int number = 0;
    for (int shift = 0; ; shift += 7) {
      byte next = bytes[at++];
      number |= (next & 0x7f) << shift;
      if (next >= 0) {
        return number;
      }
    }
  }

  byte[] takeBytes() {
    int length = takeNumber();
    at += length;
    return Arrays.copyOfRange(bytes, at - length, at);
  }

  String takeText() {
    int length = takeNumber();
    at += length;
    return new String(bytes, at - length, length, StandardCharsets.UTF_8);
  }

  private void makeRoom(int more) {
    if (bytes.length - at < more) {
      bytes = Arrays.copyOf(bytes, Math.max(at + more, 2 * bytes.length));
    }
  }
}
