package com.hadoop.compression.lzo;

/** A reader of LZO, under the name that a SequenceFile gives for its codec. */
public final class LzoCodec extends io.airlift.compress.lzo.LzoCodec {}
