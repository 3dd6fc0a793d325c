// What page.js reads of /status and /history, for its type check. ../status.rs defines both.

interface Status {
  version: string;
  host: string;
  started_ms: number;
  now_ms: number;
  healthy: boolean;
  reloads: { last_error: string | null };
  sources: Source[];
  channels: Channel[];
  sinks: Sink[];
}

interface Part {
  name: string;
  troubles: string[];
  notices: string[];
  recent_errors: { at_ms: number; message: string; times: number }[];
}

interface Flow extends Part {
  description: string;
  events: number;
  events_per_second: number;
  rejected: Record<string, number>;
}

interface Source extends Flow {
  channels: string[];
  files: number;
  files_waiting: number;
  files_set_aside: number;
  failed_files: string[];
}

interface Channel extends Part {
  bytes: number;
  capacity_bytes: number;
  damage: number;
}

interface Sink extends Flow {
  channel: string;
  lag_events: number;
  lag_seconds: number;
  objects: number;
  recent_objects: { at_ms: number; url: string; events: number; bytes: number }[];
}

interface Series {
  role: string;
  name: string;
  points: [secondsAgo: number, rate: number, lag: number][];
}
